"""Joins past alerts to what was published about their patients since."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec
from sqlalchemy import Connection, Row, select

from core.contracts.agent import about
from core.worklist.outcomes import FollowedAlert, Outcomes, count_outcomes
from streams.database.bulk import among
from streams.database.queries.merges import MergedIds
from streams.database.queries.paging import Request, Text
from streams.database.rows import PackedScore, unpack_scores
from streams.database.schema import alert_log, outcomes, patient_scores

_UNKNOWN = PackedScore(None, None, status="unknown")


class OutcomesRequest(Request):
    since: Annotated[dt.date | None, about("With `until`, the `as_of` days of the alerts.")] = None
    until: dt.date | None = None
    target: Text | None = None


class OutcomeList(msgspec.Struct):
    items: Annotated[list[Outcomes], about("One for each target and model.")]


def alert_outcomes(connection: Connection, asked: OutcomesRequest) -> OutcomeList:
    return OutcomeList(count_outcomes(_followed(connection, asked)))


def _followed(connection: Connection, asked: OutcomesRequest) -> Iterator[FollowedAlert]:
    """An alert that a person resumed was counted when it was first raised."""
    alert = alert_log.c
    query = (
        select(alert.patient_id, alert.target, alert.model, alert.as_of)
        .add_columns(alert.risk, alert.horizon_days, alert.expected_ppv)
        .where(alert.status == "raised", alert.review_action.is_(None))
        .where(alert.as_of.between(asked.since or dt.date.min, asked.until or dt.date.max))
        .where(*([alert.target == asked.target] if asked.target else []))
    )
    for page in connection.execute(query.execution_options(yield_per=5_000)).partitions():
        yield from _with_later_news(connection, page)


def _with_later_news(
    connection: Connection, alerts: Sequence[Row[*tuple[Any, ...]]]
) -> Iterator[FollowedAlert]:
    """An event may have been published under any of the patient's ids."""
    ids = MergedIds(connection, {row.patient_id for row in alerts})
    present = {ids.present(row.patient_id) for row in alerts}
    current = select(patient_scores.c.patient_id, patient_scores.c.as_of, patient_scores.c.scores)
    current = current.where(among(connection, patient_scores.c.patient_id, present))
    latest = {id_: (as_of, unpack_scores(scores)) for id_, as_of, scores in connection.execute(current)}
    theirs = among(connection, outcomes.c.patient_id, present.union(*map(ids.former, present)))
    events = defaultdict[tuple[str, str], set[dt.date]](set)
    # Sequences of different ids cannot be compared, and the present id has had the last word.
    told = connection.execute(select(outcomes).where(theirs))
    for event in sorted(told, key=lambda event: (event.patient_id in present, event.is_retracted)):
        dates = events[ids.present(event.patient_id), event.target]
        (dates.discard if event.is_retracted else dates.add)(event.date)
    for id_, target, model, as_of, risk, horizon_days, expected_ppv in alerts:
        seen_until, scores = latest.get(id_ := ids.present(id_), (None, {}))
        score = scores.get(target, _UNKNOWN)
        next_seen = min((date for date in events.get((id_, target), ()) if date > as_of), default=None)
        yield FollowedAlert(
            target,
            model,
            as_of,
            risk or 0.0,
            horizon_days or score.horizon_days,
            expected_ppv,
            seen_until=seen_until or as_of,
            outcome_date=_outcome_date(score, next_seen),
            has_left=score.reason in ("died", "not_covered"),
        )


def _outcome_date(score: PackedScore, next_seen: dt.date | None) -> dt.date | None:
    """The current score has the last word, since a void that came in a backfill was never published."""
    if score.status == "diagnosed":
        return score.outcome_date
    if score.outcome_date and next_seen and next_seen > score.outcome_date:
        return None
    return next_seen
