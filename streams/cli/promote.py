"""`chartstream promote`"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from core.contracts import agents
from core.contracts.errors import Unconfirmed, UserError
from streams.cli.connection import connection_options
from streams.cli.options import models_option, wait_option

if TYPE_CHECKING:
    from streams.settings import Settings

_HOW_A_VERSION_LOOKS = "VERSION should look like risk-0123456789ab, as `train` prints it"
_DONE = {"live": "is live", "shadow": "is running in shadow", "off": "is out of shadow"}


@click.command("promote")
@click.argument("version")
@click.option(
    "--shadow", is_flag=True, help="Run it beside the live model, on shadow.* topics, with no alerts."
)
@click.option("--off", is_flag=True, help="End its shadow run.")
@models_option
@wait_option
@connection_options
def command(version: str, shadow: bool, off: bool, models: Path, wait: float, settings: "Settings") -> None:
    """Make a model version live, through the log. To roll back, promote the version before."""
    from pydantic import ValidationError

    from core.contracts.control import Promote
    from streams.admin.promotion import partitions_lacking, require_usable
    from streams.admin.waiting import await_applied
    from streams.clients.producer import Sender
    from streams.clients.site_topics import require_same_inputs, require_site
    from streams.clients.state_store import Store

    if shadow and off:
        raise click.UsageError("give --shadow or --off, not both")
    role: Literal["live", "shadow", "off"] = "off" if off else "shadow" if shadow else "live"
    try:
        event = Promote(model=Path(version).name, role=role)
    except ValidationError:
        raise UserError(_HOW_A_VERSION_LOOKS) from None
    if event.job not in agents.TRAINED_JOBS:
        raise UserError(_HOW_A_VERSION_LOOKS)
    topic, store, sender = agents.INPUT_OF_JOB[event.job], Store(settings), Sender(settings)
    require_site(sender.cluster)
    require_same_inputs(sender.cluster, [topic])
    if not off:
        require_usable(store, models, event.model)
    with sender:
        sender.broadcast(topic, event.model_dump_json().encode())
    if not await_applied(sender.cluster, store, [topic], wait):
        raise Unconfirmed(
            f"the change is in the log, but not yet confirmed. {event.model} {_DONE[role]} once the workers "
            "reach it: run this again to check"
        )
    if lacking := partitions_lacking(store, topic, event):
        raise UserError(
            f"{lacking} partitions did not take it, or took another since: run `chartstream doctor`"
        )
    click.echo(f"{event.model} {_DONE[role]} on every partition.")
