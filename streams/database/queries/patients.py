"""One patient: what stands now, and what was published before."""

import datetime as dt
from typing import Annotated, Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, Select, select

from core.contracts.agent import about
from core.contracts.scores import Review
from streams.database import schema
from streams.database.bulk import among
from streams.database.queries import notes, visits
from streams.database.queries.merges import MergedIds
from streams.database.queries.paging import Limit, Request, Text, starting
from streams.database.queries.worklist import AlertState, alert_state
from streams.database.rows import unpack_scores
from streams.database.schema import number_in

_LISTED, _MATCHES = 100, 10


class PatientRequest(Request):
    patient_id: Text


class Score(msgspec.Struct, gc=False):
    target: str
    status: str
    risk: float | None
    horizon_days: int | None
    alerting: bool
    reason: Annotated[str | None, about("Why it is `out_of_scope`.")]
    outcome_date: dt.date | None
    as_of: dt.date | None
    model: str
    simulated: bool
    published_at: dt.datetime


class Forecast(msgspec.Struct, gc=False):
    status: str
    expected: float | None
    low: float | None
    high: float | None
    reason: str | None
    remarks: list[str]
    as_of: dt.date | None
    model: str
    simulated: bool
    published_at: dt.datetime


class AlertEvent(msgspec.Struct, gc=False):
    target: str
    status: str
    risk: float | None
    threshold: float
    reasons: list[str]
    review: Review | None
    as_of: dt.date | None
    model: str
    published_at: dt.datetime


class TargetNow(msgspec.Struct):
    score: Score
    alert: AlertState
    latest: Annotated[AlertEvent | None, about("The last message on `risk.alerts`.")]


class Patient(msgspec.Struct):
    patient_id: str
    merged_into: str | None
    merged_from: list[str]
    targets: list[TargetNow]
    forecast: Forecast | None
    alerts: Annotated[list[AlertEvent], about(f"The latest {_LISTED}, newest first.")]
    visits: Annotated[list[visits.VisitItem], about(f"The latest {_LISTED}. `/api/visits` has all.")]
    notes: Annotated[list[notes.NoteItem], about(f"The latest {_LISTED}. `/api/notes` has all.")]


class HistoryRequest(PatientRequest):
    until: Annotated[
        dt.date | None, about("The first entry is what stood at the end of this day, in UTC.")
    ] = None
    limit: Limit = 100


class Standing(msgspec.Struct):
    """What stood at the end of a day on which something was published."""

    day: dt.date
    scores: list[Score]
    forecast: Forecast | None


class History(msgspec.Struct):
    items: Annotated[list[Standing], about("Newest first.")]
    next: Annotated[dt.date | None, about("The `until` of the next page. Null on the last.")]


class SearchRequest(Request):
    text: Annotated[Text, about("The start of a patient's id, a TXN or a note's id.")]


class Match(msgspec.Struct):
    patient_id: str


class Matches(msgspec.Struct):
    """The first ten of each."""

    patients: list[Match]
    visits: list[visits.VisitItem]
    notes: list[notes.NoteItem]


def patient(connection: Connection, asked: PatientRequest) -> Patient | None:
    def own(table: Any) -> Any:
        return select(table).where(table.c.patient_id == asked.patient_id)

    scores = [score for row in connection.execute(own(schema.patient_scores)) for score in _scores(row)]
    forecast = next(map(_forecast, connection.execute(own(schema.forecasts))), None)
    latest = {row.target: _alert(row) for row in connection.execute(own(schema.alerts))}
    merged = MergedIds(connection, [asked.patient_id])
    present, former = merged.present(asked.patient_id), merged.former(asked.patient_id)
    ids = [asked.patient_id, *former]
    their_visits = visits.listing(among(connection, schema.visits.c.patient_id, ids)).limit(_LISTED)
    their_notes = notes.listing(among(connection, schema.notes.c.patient_id, ids)).limit(_LISTED)
    found = Patient(
        asked.patient_id,
        merged_into=None if present == asked.patient_id else present,
        merged_from=former,
        targets=[_now(score, latest.get(score.target)) for score in scores],
        forecast=forecast,
        alerts=alert_events(connection, asked.patient_id, _LISTED),
        visits=list(map(visits.visit_item, connection.execute(their_visits))),
        notes=list(map(notes.note_item, connection.execute(their_notes))),
    )
    is_known = scores or forecast or latest or found.visits or found.notes or found.merged_into
    return found if is_known else None


def alert_events(connection: Connection, patient_id: str, limit: int | None = None) -> list[AlertEvent]:
    """Newest first."""
    log = schema.alert_log
    own = select(log).where(log.c.patient_id == patient_id).order_by(log.c.sequence.desc(), log.c.target)
    return list(map(_alert, connection.execute(own.limit(limit))))


def history(connection: Connection, asked: HistoryRequest) -> History:
    """A row whose sequence is no higher than an earlier day's is a repeat, and changes nothing."""
    by_day: dict[dt.date, dict[str, Row[Any]]] = {}
    days = [day for day in connection.scalars(select(schema.history_days)) if day <= (asked.until or day)]
    for kind, table in (("scores", schema.patient_score_days), ("forecast", schema.forecast_days)):
        rows = select(table).where(table.c.patient_id == asked.patient_id, table.c.day.in_(days))
        for row in connection.execute(rows):
            by_day.setdefault(row.day, {})[kind] = row
    items: list[Standing] = []
    now, last = Standing(dt.date.min, [], None), {"scores": -1, "forecast": -1}
    for day, published in sorted(by_day.items()):
        scores, forecast = now.scores, now.forecast
        scored, costed = published.get("scores"), published.get("forecast")
        if scored and scored.sequence >= last["scores"]:
            # Midnight may have fallen among one event's scores.
            kept = scores if scored.sequence == last["scores"] else []
            scores = kept + [
                score for score in _scores(scored) if all(score.target != k.target for k in kept)
            ]
            last["scores"] = scored.sequence
        if costed and costed.sequence > last["forecast"]:
            forecast, last["forecast"] = _forecast(costed), costed.sequence
        if (scores, forecast) != (now.scores, now.forecast):
            items.append(now := Standing(day, scores, forecast))
    shown = items[: -asked.limit - 1 : -1]
    return History(shown, shown[-1].day - dt.timedelta(days=1) if len(items) > asked.limit else None)


def search(connection: Connection, asked: SearchRequest) -> Matches:
    def first(query: Select[*tuple[Any, ...]], *forms: ColumnElement[str]) -> list[Row[Any]]:
        """A query for each form of the id, so that each follows its own index and stops early."""
        own = (query.where(starting(form, asked.text)).order_by(None).order_by(form) for form in forms)
        return [row for each in own for row in connection.execute(each.limit(_MATCHES))]

    ids: set[str] = set()
    charted = schema.visits, schema.notes, schema.merges
    for table in (schema.patient_scores, schema.forecasts, *charted):
        id_ = table.c.patient_id
        for form in (id_, number_in(id_)) if table in charted else (id_,):
            ids.update(row[0] for row in first(select(id_, form.label("form")).distinct(), form))
    txn, note_id = schema.visits.c.txn, schema.notes.c.note_id
    by_txn = [*connection.execute(visits.listing(visits.keyed(asked.text)))]
    by_txn += first(visits.listing(), txn, number_in(txn))
    by_id = first(notes.listing(), note_id, number_in(note_id))
    return Matches(
        list(map(Match, sorted(ids)[:_MATCHES])),
        list(map(visits.visit_item, dict.fromkeys(by_txn)))[:_MATCHES],
        list(map(notes.note_item, dict.fromkeys(by_id)))[:_MATCHES],
    )


def _now(score: Score, latest: AlertEvent | None) -> TargetNow:
    review = latest.review if latest else None
    action, until = (review.action, review.until) if review else (None, None)
    return TargetNow(score, alert_state(score.alerting, action, until, score.as_of), latest)


def _scores(row: Row[Any]) -> list[Score]:
    shared = row.as_of, row.model, row.simulated, row.published_at
    return [
        Score(target, s.status, s.risk, s.horizon_days, s.alerting, s.reason, s.outcome_date, *shared)
        for target, s in sorted(unpack_scores(row.scores).items())
    ]


def _forecast(row: Row[Any]) -> Forecast:
    given = {name: getattr(row, name) for name in Forecast.__struct_fields__}
    return Forecast(**given | {"remarks": msgspec.json.decode(row.remarks)})


def _alert(row: Row[Any]) -> AlertEvent:
    review = row.review_action and Review(row.review_action, row.review_until, row.reviewer, row.reviewed_at)
    reasons = msgspec.json.decode(row.reasons)
    return AlertEvent(
        row.target,
        row.status,
        row.risk,
        row.threshold,
        reasons,
        review,
        row.as_of,
        row.model,
        row.published_at,
    )
