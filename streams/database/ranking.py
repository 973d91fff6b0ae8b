"""Keeps `ranked_scores`: every open alert, and every score above its target's floor.

An index of all scores by risk would cost more than the rest of a rescore's writes together. Each floor moves
so that a few thousand scores stay above it. A list that reaches further down reads every patient instead.
"""

from collections.abc import Callable, Mapping

from sqlalchemy import Connection, delete, func, select, update

from core.contracts.scores import RiskScore
from streams.database.bulk import Row, Upsert, among
from streams.database.schema import patient_scores, ranked_scores, targets
from streams.database.views import current_scores

RANKED = 4_000
"""For each target, how many scores a new floor leaves above it."""
NO_FLOOR = -1.0
# An alert that stays open with no score keeps its place.
_RANK = Upsert(ranked_scores, updates={"rank": "coalesce(excluded.risk, stored.rank)"})
_TARGETS = Upsert(targets, None)


def floors(connection: Connection) -> dict[str, float]:
    return dict(connection.execute(select(targets.c.target, targets.c.floor)).all())


def rank(
    connection: Connection, scores: Mapping[str, Mapping[str, RiskScore]], is_erased: Callable[[str], bool]
) -> int:
    """Call it once these patients' scores are stored. Returns the number that it ranked."""
    known = floors(connection)
    new = {target for own in scores.values() for target in own} - known.keys()
    _TARGETS(connection, [{"target": target, "floor": NO_FLOOR, "ranked": 0} for target in new])
    known |= dict.fromkeys(new, NO_FLOOR)
    high = [
        _row(patient_id, target, score.sequence, score.risk, score.alerting)
        for patient_id, own in scores.items()
        for target, score in own.items()
        if (score.alerting or (score.risk is not None and score.risk > known[target]))
        and not is_erased(patient_id)
    ]
    _RANK(connection, high)
    stored = select(patient_scores.c.sequence).where(
        patient_scores.c.patient_id == ranked_scores.c.patient_id
    )
    theirs = among(connection, ranked_scores.c.patient_id, scores)
    connection.execute(
        delete(ranked_scores).where(theirs, ranked_scores.c.sequence < stored.scalar_subquery())
    )
    return len(high)


def raise_floors(connection: Connection) -> None:
    """Of the targets that have twice the scores that they need."""
    for target, floor in floors(connection).items():
        if _count(connection, target, floor) > 2 * RANKED:
            own = ranked_scores.c.target == target
            risks = select(ranked_scores.c.rank).where(own, ranked_scores.c.risk.is_not(None))
            higher = connection.scalars(
                risks.order_by(ranked_scores.c.rank.desc()).offset(RANKED).limit(1)
            ).one()
            connection.execute(
                delete(ranked_scores).where(own, ranked_scores.c.rank <= higher, ~ranked_scores.c.alerting)
            )
            _set_floor(connection, target, higher)


def lower_floors(connection: Connection) -> None:
    """Of the targets that have lost half of their scores, as to a new model. Each reads every patient."""
    for target, floor, ranked in connection.execute(select(targets)).all():
        if floor > NO_FLOOR and 2 * _count(connection, target, floor) < ranked:
            c = current_scores.c
            scored = select(c.patient_id, c.target, c.sequence, c.risk, c.alerting)
            scored = scored.where(c.target == target, c.risk.is_not(None)).order_by(c.risk.desc())
            highest = connection.execute(scored.limit(RANKED + 1)).all()
            lower = highest[-1].risk if len(highest) > RANKED else NO_FLOOR
            _RANK(connection, [_row(*score) for score in highest if score.risk > lower])
            _set_floor(connection, target, lower)


def _row(patient_id: str, target: str, sequence: int, risk: float | None, alerting: bool) -> Row:
    row = {"patient_id": patient_id, "target": target, "sequence": sequence}
    return row | {"risk": risk, "rank": risk or 0.0, "alerting": alerting}


def _count(connection: Connection, target: str, floor: float) -> int:
    c = ranked_scores.c
    above = select(func.count()).where(c.target == target, c.rank > floor, c.risk.is_not(None))
    return connection.scalars(above).one()


def _set_floor(connection: Connection, target: str, floor: float) -> None:
    values = {"floor": floor, "ranked": _count(connection, target, floor)}
    connection.execute(update(targets).where(targets.c.target == target).values(values))
