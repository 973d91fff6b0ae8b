"""The service's commands and the console's requests, on a small and a large population.

A command's CPU time is its own, without what it asks of the worker, the broker or Redis.
"""

import os
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

from benchmarks.claims_stream.services import Servers, servers
from benchmarks.measure import CLOCK, Row, timed
from core.contracts import topics
from deploy.local.processes import Node, free_port, wait_until
from streams.clients.kafka import Cluster
from streams.clients.model_store import ModelFolder
from streams.clients.producer import Sender
from streams.clients.state_store import Store
from streams.settings import Settings

SMALL, LARGE = 3_000, 30_000
TOKEN = "a-token-for-the-benchmark"
PATIENT = "sim-5-00000007"
_REFUSED = b'{"type":"claim","patient_id":"early","claim_id":"1"}'
PROGRAM = str(Path(sys.executable).with_name("chartstream"))


def run() -> list[Row]:
    with servers() as running:
        os.chdir(running.folder)
        quiet = {"check": True, "capture_output": True}
        subprocess.run([PROGRAM, "simulate", "--patients", "4000", "--out", "training"], **quiet)
        for target in ("hypertension", "diabetes"):
            subprocess.run([PROGRAM, "train", "risk", "training", "--target", target], **quiet)
        # Compiles the kernels that only the stream uses.
        subprocess.run([PROGRAM, "run", "training"], **quiet)
        small, large = (measure(running, patients) for patients in (SMALL, LARGE))
        os.chdir(Path(__file__).parents[1])
    return [
        Row(f"{work}, {LARGE:,} patients", f"{SMALL:,} patients", unit, [large[work, unit]], [cost])
        for (work, unit), cost in small.items()
    ]


def measure(running: Servers, patients: int) -> dict[tuple[str, str], float]:
    given = {"brokers": running.kafka.bootstrap, "redis_url": running.redis.url}
    given |= {"topic_prefix": f"p{patients}.", "console_tokens": f"benchmark:{TOKEN}"}
    given |= {"database_url": str(running.folder / f"p{patients}.db")}
    given |= {"console_port": free_port(), "metrics_port": free_port()}
    program = [
        "env",
        "-i",
        *(f"CHARTSTREAM_{name.upper()}={value}" for name, value in given.items()),
        PROGRAM,
    ]
    cluster, store = Cluster(Settings(**given)), Store(Settings(**given))
    costs: dict[tuple[str, str], float] = {}
    folder = ModelFolder(Path("models"))
    [older] = set(folder.versions()) - {folder.latest("risk")}

    def clock(work: str, action: Callable[[], object]) -> None:
        costs[work, CLOCK] = timed(action)[CLOCK]

    def command(line: str) -> None:
        words = line.format(n=patients, older=older).split()
        spent = timed(lambda: subprocess.run(program + words, check=True, capture_output=True))
        costs.update({(f"`{line}`", unit): cost for unit, cost in spent.items()})

    def drain() -> None:
        wait_until(lambda: store.has_reached(topics.CLAIMS, cluster.ends(topics.CLAIMS)), "the worker")

    def ask(path: str, body: bytes | None = None) -> None:
        url = f"http://127.0.0.1:{given['console_port']}/api/{path}"
        request = urllib.request.Request(url, body, {"Authorization": f"Bearer {TOKEN}"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()

    def first_score() -> None:
        before = sum(cluster.ends(topics.RISK_SCORES))
        worker.start(wait=False)
        wait_until(lambda: sum(cluster.ends(topics.RISK_SCORES)) > before, "a score")

    command("--help")
    command("simulate --patients {n} --years 2 --seed 5 --out in{n}")
    command("run in{n} --out out{n}")
    command("train risk in{n} --target diabetes --models models{n}")
    command("topics create")
    with Sender(cluster.settings) as sender:
        # The first record is a dead letter, so that its replay reads the whole log.
        sender.send_pairs(topics.CLAIMS, [(b"early", _REFUSED)])
    command("send in{n}")
    worker = Node([*program, "worker"], running.folder, 0, "serving")
    running.closing.callback(worker.kill)
    clock("From starting `worker` to its first score", first_score)
    drain()
    keys = set(store.redis.scan_iter(f"{store.prefix}{{{topics.CLAIMS}:*", count=10_000))
    used = sum(store.redis.memory_usage(key, samples=0) for key in keys)
    costs["Redis for a two-year patient", "bytes"] = used / patients
    named = f'{{"patient_id":"{PATIENT}"}}'.encode()
    ask("patient/state", named)
    for path, body in (
        ("overview", None),
        ("dead-letters", None),
        ("worklist", b"{}"),
        ("patient", named),
        ("patient/state", named),
    ):
        clock(f"The console's `{path}`", lambda path=path, body=body: ask(path, body))
    command("promote {older} --shadow")
    command("rescore --as-of 2025-01-06")
    drain()
    for line in ("compare", "lag", "doctor --json", "tail risk.scores --no-follow", "evaluate risk in{n}"):
        command(line)
    for line in (f"patient {PATIENT}", "state backup {n}.gz", "state restore {n}.gz", f"erase {PATIENT}"):
        command(line)
    command("dead-letters list")
    command("dead-letters replay --all")
    worker.stop()
    command("topics grow claims 12")
    return costs
