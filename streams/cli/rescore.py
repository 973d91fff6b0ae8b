"""`chartstream rescore`"""

import datetime as dt
from typing import TYPE_CHECKING

import click

from core.contracts import topics
from core.contracts.errors import Unconfirmed, UserError
from streams.cli.connection import connection_options
from streams.progress import Progress

if TYPE_CHECKING:
    from streams.settings import Settings


@click.command("rescore")
@click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), help="The date to score at.  [default: today]")
@click.option("--scheduled", is_flag=True, help="Refuse during a recovery, which a rescore would end.")
@connection_options
def command(as_of: dt.datetime | None, scheduled: bool, settings: "Settings") -> None:
    """Have the workers rescore every known patient. Run it weekly, since silent weeks move a score.

    It waits for them and says what they did. If it is stopped, they go on.
    """
    from core.claims.rescore import report
    from streams.admin.before_rescore import prepare_rescore
    from streams.admin.rescore import await_rescore, begin_rescore
    from streams.clients.producer import Sender
    from streams.clients.site_topics import require_same_inputs
    from streams.clients.state_store import Store

    today = dt.datetime.now(dt.UTC).date()
    day = as_of.date() if as_of else today
    if day > today + dt.timedelta(days=1):
        raise UserError("--as-of is in the future, and a patient's clock never moves back")
    store = Store(settings)
    with Sender(settings) as sender:
        require_same_inputs(sender.cluster, [topics.CLAIMS])
        prepare_rescore(sender, store, scheduled)
        finished = await_rescore(sender, store, begin_rescore(sender, store, day), Progress().tick)
    if not finished:
        raise Unconfirmed(f"no worker has finished the rescore as of {day} yet: see `chartstream lag`")
    click.echo("\n".join(report(finished)))
