"""Whether the models that workers will need are there, whole and readable."""

from collections.abc import Iterator

from core.contracts import agents
from core.contracts.control import job_of
from core.contracts.errors import UserError
from core.engine.erasure import Pseudonyms
from streams.admin.doctor.findings import Finding
from streams.clients.kafka import Cluster
from streams.clients.model_store import ModelFolder
from streams.clients.state_store import Store
from streams.starter import STARTERS
from streams.worker.steps import Steps, load_model, plan_agents


def check_newest_models(folder: ModelFolder) -> Iterator[Finding]:
    versions = [version for job in agents.TRAINED_JOBS if (version := folder.latest(job))]
    if not versions:
        text = f"{folder.root} has none, so only the starter models can be served"
        yield Finding("warn", "models", text, "pass --models, or run `chartstream train`")
    for version in versions:
        yield _try(folder, version, "is the newest")


def check_live_models(folder: ModelFolder, cluster: Cluster, store: Store) -> Iterator[Finding]:
    live, shadow = set[str](), set[str]()
    for name in agents.INPUTS:
        for checkpoint in filter(None, store.checkpoints(name, cluster.partition_count(name))):
            live.update(checkpoint.live.values())
            shadow.update(checkpoint.shadow.values())
    for version in sorted(live | shadow):
        yield _try(folder, version, "is live" if version in live else "runs in shadow")
    for job, name in agents.INPUT_OF_JOB.items():
        newest = folder.latest(job) or STARTERS.latest(job)
        if newest and newest not in live | shadow and store.checkpoint(name, 0):
            remedy = f"run `chartstream promote {newest}`"
            if folder.latest(job):
                remedy += f" or, if the live one is newer, write its version in {job}.latest"
            yield Finding("warn", "models", f"{newest} is not in use", remedy)


def _try(folder: ModelFolder, version: str, role: str) -> Finding:
    job = job_of(version)
    try:
        model = load_model(folder, version)
        Steps(plan_agents(folder.root, []), agents.INPUT_OF_JOB[job], Pseudonyms(b""))({job: version})
    except UserError as error:
        text, _, remedy = str(error).rpartition(": ")
        return Finding("fail", "models", text or remedy, remedy if text else f"run `chartstream train {job}`")
    if model.card.get("simulated"):
        text = f"{version} {role}, and was trained on simulated data"
        return Finding("warn", "models", text, f"run `chartstream train {job}` on your own data")
    return Finding("ok", "models", f"{version} {role}")
