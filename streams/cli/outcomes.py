"""`chartstream outcomes`"""

import datetime as dt
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from core.contracts.errors import UserError
from streams.cli.database_option import database_option, day_option, reading

if TYPE_CHECKING:
    from core.worklist.outcomes import Outcomes


@click.command("outcomes")
@day_option("--since", help="Only alerts raised as of this day or later.")
@day_option("--until", help="Only alerts raised as of this day or earlier.")
@click.option("--target", help="Such as diabetes.  [default: all]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@database_option
def command(
    since: dt.date | None, until: dt.date | None, target: str | None, as_json: bool, database: str | None
) -> None:
    """Count the alerts that came true, and how early, beside what the model's report expected."""
    import msgspec

    from streams.database.queries.outcomes import OutcomesRequest, alert_outcomes

    if since and until and since > until:
        raise UserError("--since is after --until")
    with reading(database) as connection:
        found = alert_outcomes(connection, OutcomesRequest(since=since, until=until, target=target)).items
    if as_json:
        click.echo(msgspec.json.encode(found))
    else:
        click.echo(
            "\n\n".join("\n  ".join(_lines(each)) for each in found) or "No alert was raised in that period."
        )


def _lines(found: "Outcomes") -> Iterator[str]:
    yield f"{found.target}, by {found.model}: {found.alerts:,} alerts"
    early = (
        "" if found.median_days_early is None else f", a median of {found.median_days_early:,.0f} days later"
    )
    yield f"Came true so far: {found.came_true:,}{early}. Still within their horizon: {found.waiting:,}."
    if found.too_late:
        yield f"Diagnosed by the day of the alert, as a later claim showed: {found.too_late:,}."
    if found.ppv is None:
        yield "No horizon has ended yet, so there is no PPV."
    else:
        interval = f"95% interval {found.ppv_low:.1%} to {found.ppv_high:.1%}"
        yield f"Past their horizon: {found.due:,}, with a mean risk of {found.mean_risk:.1%}."
        yield f"Of those, {found.due_came_true:,} came true: PPV {found.ppv:.1%} ({interval})."
        yield f"Of the rest, {found.due_left:,} have since died or lost coverage."
    if found.report_ppv is not None:
        verdicts = {
            None: "",
            "consistent": ", which agrees",
            "below": ": these fell short",
            "above": ": these did better",
        }
        yield f"The model's report gave a PPV of {found.report_ppv:.1%}{verdicts[found.against_report]}."
