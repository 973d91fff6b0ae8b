"""`chartstream erase`"""

from collections import Counter
from typing import TYPE_CHECKING

import click

from core.contracts.errors import Unconfirmed, UserError
from streams.cli.connection import connection_options
from streams.cli.options import wait_option

if TYPE_CHECKING:
    from streams.settings import Settings


@click.command("erase")
@click.argument("patient_ids", nargs=-1, required=True)
@wait_option
@connection_options
def command(patient_ids: tuple[str, ...], wait: float, settings: "Settings") -> None:
    """Remove patients, with their visits and notes, and block their later events. It cannot be undone.

    Give - to read one id a line from standard input, which keeps them out of the shell's history.
    """
    from pydantic import ValidationError

    from core.contracts.control import Erase
    from core.contracts.decoding import describe_invalid
    from streams.admin.erasing import erase
    from streams.clients.producer import Sender
    from streams.clients.state_store import Store

    given = click.get_text_stream("stdin", "utf-8-sig") if patient_ids == ("-",) else patient_ids
    try:
        events = [Erase(patient_id=patient_id) for patient_id in given if patient_id.strip()]
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from None
    if not events:
        raise UserError("no patient id was given")
    seen = erase(Sender(settings), Store(settings), events, wait)
    found = Counter(", ".join(inputs) for inputs in seen.found if inputs)
    for inputs, patients in found.items():
        click.echo(f"{'Found in' if seen.unconfirmed else 'Erased from'} {inputs}: {patients:,}.")
    absent = [n for n, inputs in enumerate(seen.found) if not inputs]
    if before := sum(seen.erased_before[n] for n in absent):
        click.echo(f"Already blocked by an earlier erasure: {before:,}.")
    if unknown := [str(n + 1) for n in absent if not seen.erased_before[n]]:
        which = f" (in the order given, number {', '.join(unknown)})" if len(events) > 1 else ""
        click.echo(
            f"Not found: {len(unknown):,}{which}. Check the spelling; later events are blocked all the same."
            if seen.was_current
            else f"Not found so far: {len(unknown):,}{which}. The workers are behind, and may yet meet them."
        )
    if seen.unconfirmed:
        raise Unconfirmed(
            f"erasures in the log, to take effect once the workers reach them: {len(events):,}. Not yet "
            f"confirmed in {', '.join(seen.unconfirmed)}: run this again to check"
        )
