"""What `promote` checks before it sends a promotion, and after."""

from pathlib import Path

from core.contracts import agents
from core.contracts.control import Promote, job_of
from core.contracts.errors import Outage, UserError
from core.engine.erasure import Pseudonyms
from streams.clients.model_offers import OFFER_SECONDS, offered_models
from streams.clients.retry import retry_until
from streams.clients.state_store import Store
from streams.clients.survey import stored_checkpoints
from streams.worker.steps import Steps, plan_agents


def require_usable(store: Store, models: Path, version: str) -> None:
    """Workers wait at a promotion until they can load its model, so a bad one must not enter the log."""
    job = job_of(version)
    topic, is_here = agents.INPUT_OF_JOB[job], True
    try:
        Steps(plan_agents(models, []), topic, Pseudonyms(b""))({job: version})
    except Outage:
        is_here = False

    def all_have_it() -> bool:
        offers = offered_models(store, topic)
        return all(version in offer for offer in offers) and bool(is_here or offers)

    if not retry_until(all_have_it, 2 * OFFER_SECONDS):
        offers = offered_models(store, topic)
        if is_here or any(version in offer for offer in offers):
            lacking = sum(version not in offer for offer in offers)
            raise UserError(
                f"{lacking} of {len(offers)} workers lack model {version}: copy its folder to them first"
            )
        raise UserError(f"model {version} is not in {models}, and no worker has it")


def partitions_lacking(store: Store, topic: str, event: Promote) -> int:
    """How many are not as the promotion would have them."""
    checkpoints = stored_checkpoints(store, topic, 1).values()
    versions = [(at.live if event.role == "live" else at.shadow).get(event.job) for at in checkpoints]
    return sum((version == event.model) == (event.role == "off") for version in versions)
