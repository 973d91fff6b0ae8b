"""The part of the coding benchmark that runs beside the peers. Prints its rows as JSON."""

import json
import os
import sys
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial

import numpy as np

from benchmarks.coding import DATA
from benchmarks.coding_peers import Napkin, Omikuji, Peer
from benchmarks.measure import ROOT, Row, cpu_seconds, side_by_side
from core import topics
from core.coding.coder import VISITS_AT_ONCE, Coder
from core.coding.examples import chunks, gather_examples
from core.coding.rows import Rows, rows_of
from core.coding.scorer import Scorer
from core.coding.suggestions import best_columns
from core.coding.training.train import Plan, train
from core.coding.visit_record import VisitRecord
from core.events import Visit, routing_key
from core.feeds.records import ReadOptions
from core.feeds.totals import Totals
from streams.agent import Backend
from streams.coding_inputs import load_coder, read_visits
from streams.feeds.reading import read_events
from streams.models import ModelFolder
from streams.progress import Progress
from streams.sending import Sender
from streams.settings import load_settings
from streams.steps import plan_agents
from streams.worker import Worker

# Training is not what is timed, so the models are kept. Delete the folder to train them again.
MODELS = ROOT / ".local" / "benchmarks" / "coding"
UNIT = "CPU microseconds a visit"
# Each contender's first visits build the rules of each edition of the code set, and are not timed.
WARM_UP = 1_024
TIMED_VISITS = 5_000


def best_codes(scorer: Scorer, batches: Sequence[object]) -> list[Sequence[int]]:
    if isinstance(scorer, Peer):
        return [[code for code, _ in visit] for batch in batches for visit in scorer.best(batch)]
    return [visit for batch in batches for visit in best_columns(scorer.scores(batch))[0].tolist()]


class Stopwatch(Scorer):
    """Stands in for the agent's scorer: starts the clock once warm and stops the worker at the end."""

    def __init__(self, scorer: Scorer, visits: int, worker: Worker) -> None:
        self._scorer, self._left, self._worker = scorer, visits, worker
        self.shares = scorer.shares
        self.started, self.timed = 0.0, 0
        self._to_time = visits - WARM_UP

    def scores(self, rows: Rows) -> np.ndarray:
        if not self.started and self._left <= self._to_time:
            self.started, self.timed = time.process_time(), self._left
        self._left -= len(rows)
        if not self._left:
            self._worker.stop()
        return self._scorer.scores(rows)


def streamed(scorer: Scorer, visits: Sequence[Visit], coder: Coder) -> float:
    """The worker's CPU time until it has committed the last visit."""
    settings = load_settings(topic_prefix=f"bench-{uuid.uuid4().hex[:8]}.", partitions=1, batch_size=500)
    plan = plan_agents(MODELS, ["coding"])
    worker = Worker(settings, plan, Backend())
    agent = worker.agents[topics.VISITS]
    try:
        with Sender(settings) as sender:
            pairs = [(routing_key(v).encode(), v.model_dump_json(exclude_none=True).encode()) for v in visits]
            sender.send_pairs(topics.VISITS, pairs)
        stopwatch = Stopwatch(scorer, len(visits), worker)
        step = agent.steps(plan.first_models[topics.VISITS])
        step.coder = Coder(replace(coder.model, scorer=stopwatch), coder.views)
        worker.serve()
        return (time.process_time() - stopwatch.started) / stopwatch.timed * 1e6
    finally:
        ours = [name for name in agent.cluster.metadata().topics if name.startswith(settings.topic_prefix)]
        for deletion in agent.cluster.admin.delete_topics(ours).values():
            deletion.result()
        agent.store.redis.delete(agent.store.key(topics.VISITS, 0))


def contest() -> list[Row]:
    def training_visits():
        return read_visits([DATA / "train"], ReadOptions(), Progress())

    folder = ModelFolder(MODELS)
    if not folder.latest("coding"):
        folder.save(train(training_visits(), Plan()))
    coder = load_coder(folder, None)[1]
    vocabulary, setup = coder.model.vocabulary, coder.model.setup
    lessons = cache(
        lambda: vocabulary.lessons(gather_examples(training_visits(), setup.ignored, setup.sources))
    )
    peers = {
        "napkinXC": Napkin(vocabulary, lessons, MODELS / "napkinxc"),
        "Omikuji": Omikuji(vocabulary, lessons, MODELS / "omikuji"),
    }
    scorers = {"ours": coder.model.scorer, **peers}

    visits = list(read_events([DATA / "test"], ReadOptions(), Totals()))[-TIMED_VISITS:]
    cases = [coder.case(VisitRecord.of(visit)) for visit in visits]
    batches = {"ours": [rows_of([case.facts for case in some]) for some in chunks(cases, VISITS_AT_ONCE)]}
    batches |= {name: [peer.prepare(rows_of([case.facts for case in cases]))] for name, peer in peers.items()}
    recall = {
        name: np.mean(
            [
                len({vocabulary.codes[code] for code in best[:10]} & case.recorded.keys())
                / len(case.recorded)
                for best, case in zip(best_codes(scorer, batches[name]), cases, strict=True)
            ]
        )
        for name, scorer in scorers.items()
    }

    def alone(name: str) -> float:
        return cpu_seconds(lambda: best_codes(scorers[name], batches[name])) / len(cases) * 1e6

    races = {"Feature rows to the best 20 codes": {name: partial(alone, name) for name in scorers}}
    if "CHARTSTREAM_BROKERS" in os.environ:
        uncoded = [visit.model_copy(update={"diagnoses": []}) for visit in visits]
        races["Visits through Kafka and Redis"] = {
            name: partial(streamed, scorer, uncoded, coder) for name, scorer in scorers.items()
        }
    else:
        print("Set CHARTSTREAM_BROKERS and CHARTSTREAM_REDIS_URL for the stream's rows", file=sys.stderr)
    rows = []
    for work, contenders in races.items():
        costs = side_by_side(contenders, repeats=3)
        for peer in peers:
            note = f"recall@10 before the rules {recall['ours']:.3f} beside {recall[peer]:.3f}"
            rows.append(Row(work, peer, UNIT, costs["ours"], costs[peer], 2, note))
    return rows


if __name__ == "__main__":
    print(json.dumps([asdict(row) for row in contest()]))
