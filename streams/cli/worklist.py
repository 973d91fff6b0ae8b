"""`chartstream worklist`"""

import sys
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from core.contracts.errors import UserError
from streams.cli.database_option import database_option, reading

_FORMATS = ("csv", "json", "parquet")
_NO_SCORES = (
    "Nobody has a risk now, but for any who are snoozed or dismissed. If the roster is late, send it. "
    "The view `current_scores` has each patient's status."
)


@click.command("worklist")
@click.option("--target", help="Such as diabetes.  [default: all]")
@click.option(
    "--top",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="The N highest risks, whether or not they have an alert. With --alerts, the first N of those.",
)
@click.option(
    "--alerts", type=click.Choice(["open", "snoozed", "dismissed"]), help="Which alerts.  [default: open]"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="CSV is for spreadsheets, and the others for programs.  [default: as --out ends, or csv]",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]")
@database_option
def command(
    target: str | None, top: int | None, alerts: Any, form: str | None, out: Path | None, database: str | None
) -> None:
    """List open alerts by current risk, with their reasons and forecast cost.

    Patients whose alert is snoozed or dismissed are left out, unless --alerts asks for them.
    """
    from streams.database.exports import FORMATS
    from streams.database.queries.worklist import WorklistFilter, whole_worklist

    ending = out.suffix[1:].lower() if out else ""
    form = form or (ending if ending in _FORMATS else "csv")
    if form == "parquet" and not out and sys.stdout.isatty():
        raise UserError("Parquet is not text: give --out FILE")
    asked = WorklistFilter(target=target, show=alerts or ("highest" if top else "open"))
    with reading(database) as connection:
        parts = whole_worklist(connection, asked, top)
        if not (first := list(islice(parts, 1))):
            click.echo(_NO_SCORES if asked.show == "highest" else f"No alert is {asked.show}.", err=True)
        content = FORMATS[form][0](chain(first, parts))
        if out is None:
            for part in content:
                click.echo(part, nl=False)
            return
        # A list that was cut short must not pass for a whole one.
        draft = out.with_name(f".{out.name}.draft")
        try:
            with draft.open("wb") as file:
                file.writelines(content)
            draft.replace(out)
        finally:
            draft.unlink(missing_ok=True)
