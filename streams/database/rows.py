"""The rows that each kind of output becomes, and how each meets the stored one."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec

from core.contracts.notes import NoteOwner, NoteSegments
from core.contracts.scores import CostForecast, PatientOutput, RiskAlert, RiskScore
from core.contracts.suggestions import Suggestions
from core.worklist.queue import summarise
from streams.database import schema
from streams.database.bulk import Row, Upsert, to_json

SCORES = Upsert(schema.patient_scores, joined="scores", history=schema.patient_score_days)
OUTCOMES = Upsert(schema.outcomes)
FORECASTS = Upsert(schema.forecasts, history=schema.forecast_days)
DAYS = Upsert(schema.history_days, None)
ALERTS, ALERT_LOG = Upsert(schema.alerts), Upsert(schema.alert_log)
MERGES = Upsert(schema.merges, None)
VISITS = Upsert(
    schema.visits,
    updates={
        "last_whole": "CASE WHEN excluded.{0} IS NOT NULL THEN coalesce(stored.{0}, stored.message) END"
    },
)
VISIT_DAYS = Upsert(schema.visit_days)
NOTES, NOTE_TOPICS = Upsert(schema.notes), Upsert(schema.note_topics)
NOTE_OWNERS = Upsert(schema.notes, "owner_sequence")
OTHERS = Upsert(schema.other_outputs)
DEAD_LETTERS = Upsert(schema.dead_letters, None, updates={"refused_at": "coalesce(stored.{0}, excluded.{0})"})
REPLAYS = Upsert(schema.dead_letters, None)
HISTORIES = (DAYS, ALERT_LOG, VISIT_DAYS)
CURRENT_ONLY = {rule: replace(rule, history=None) for rule in (SCORES, FORECASTS)}


class PackedScore(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """One target's part of a `RiskScore`. The views read it by position, so only add to its end."""

    risk: float | None
    horizon_days: int | None
    alerting: bool = False
    status: str = "scored"
    reason: str | None = None
    outcome_date: dt.date | None = None


unpack_scores = msgspec.json.Decoder(dict[str, PackedScore]).decode


def moment(timestamp: int) -> dt.datetime:
    """From milliseconds since 1970."""
    return _second(timestamp // 1_000)


@lru_cache(maxsize=4_096)
def _second(second: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(second, dt.UTC)


def fields(message: Any, names: str) -> Row:
    return {name: getattr(message, name) for name in names.split()}


def _patient_row(message: PatientOutput, timestamp: int) -> Row:
    published_at = moment(timestamp)
    return {
        "day": published_at.date(),
        "patient_id": message.patient_id,
        "sequence": message.sequence,
        "published_at": published_at,
        "model": message.model,
        "as_of": message.as_of,
        "simulated": message.simulated,
    }


def packed(by_target: Mapping[str, RiskScore]) -> dict[str, PackedScore]:
    return {
        target: PackedScore(s.risk, s.horizon_days, s.alerting, s.status, s.reason, s.outcome_date)
        for target, s in by_target.items()
    }


def scores_row(first: RiskScore, by_target: Mapping[str, RiskScore], timestamp: int) -> Row:
    row = _patient_row(first, timestamp)
    row["scores"] = to_json(packed(by_target))
    return row


def forecast_row(cost: CostForecast, timestamp: int) -> Row:
    row = _patient_row(cost, timestamp)
    row.update(status=cost.status, expected=cost.expected, low=cost.low, high=cost.high, reason=cost.reason)
    row["remarks"] = to_json(cost.remarks)
    return row


def alert_row(alert: RiskAlert, timestamp: int) -> Row:
    row = fields(
        alert, "patient_id target sequence model as_of status risk threshold horizon_days expected_ppv"
    )
    row |= {"published_at": moment(timestamp), "reasons": to_json(alert.reasons)}
    if not (review := alert.review):
        return row | dict.fromkeys(("review_action", "review_until", "reviewer", "reviewed_at"))
    when = review.reviewed_at.replace(tzinfo=review.reviewed_at.tzinfo or dt.UTC, microsecond=0)
    row |= {"review_action": review.action, "review_until": review.until, "reviewer": review.reviewer}
    return row | {"reviewed_at": when.astimezone(dt.UTC)}


def visit_rows(visit: Suggestions, timestamp: int) -> tuple[Row, Row]:
    """Its current row, and its history's. That lacks the evidence, whose note may be withdrawn later."""
    row = fields(visit, "txn setting model patient_id status")
    row |= {"sequence": visit.revision, "published_at": moment(timestamp)}
    codes = {
        "suggestions": {each.code: each.probability for each in visit.suggestions},
        "checks": {each.code: each.verdict for each in visit.checks},
        "reviews": visit.reviews,
    }
    attention, summary = summarise(visit)
    current = {"date": visit.date, "attention": attention, "summary": to_json(summary)}
    current["last_whole"] = "" if visit.partial else None
    current["filed_date"] = visit.date or visit.discharge_date or moment(timestamp).date()
    return row | current | {"message": to_json(visit)}, row | {
        "codes": to_json(codes),
        "day": moment(timestamp).date(),
    }


def note_row(note: NoteSegments, timestamp: int) -> Row:
    row = fields(note, "note_id sequence version date model status kind setting txn")
    return row | {"published_at": moment(timestamp)}


def note_topic_row(note: NoteSegments) -> Row:
    return fields(note, "note_id topic sequence") | {"segments": to_json(note.segments)}


def note_owner_row(note: NoteSegments | NoteOwner) -> Row:
    return fields(note, "note_id patient_id") | {"owner_sequence": note.sequence}
