"""The tables. They are private: a warehouse reads the views. A change here needs a migration.

`sequence` is an output's sequence or revision. JSON is stored as text, which both databases write fastest.
"""

import datetime as dt
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Date,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    func,
    literal_column,
    text,
)
from sqlalchemy.types import TypeEngine

VERSION = "1"
"""The newest revision in `migrations/versions`."""


class Moment(TypeDecorator[dt.datetime]):
    """A time in UTC, to the second. SQLite holds it as ISO 8601 text, which sorts by time."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Text() if dialect.name == "sqlite" else self.impl_instance

    def process_bind_param(self, value: dt.datetime | None, dialect: Dialect) -> Any:
        return value and value.astimezone(dt.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def process_result_value(self, value: Any, dialect: Dialect) -> dt.datetime | None:
        moment = dt.datetime.fromisoformat(value) if isinstance(value, str) else value
        return moment and moment.astimezone(dt.UTC)


# Ids sort by code point in both databases, whatever the server's locale.
Name = Text().with_variant(Text(collation="C"), "postgresql")
metadata = MetaData(naming_convention={"ix": "%(table_name)s_by_%(column_0_N_name)s"})


def _keys(*names: str) -> list[Column[Any]]:
    return [Column(name, Name, primary_key=True) for name in names]


def _day(**options: Any) -> Column[Any]:
    """A history table keeps the last of each day's outputs, by the UTC day of its publication."""
    return Column("day", Date, primary_key=True, **options)


def _published() -> list[Column[Any]]:
    return [Column("sequence", BigInteger), Column("published_at", Moment), Column("model", Text)]


def _scored() -> list[Column[Any]]:
    return [*_published(), Column("as_of", Date), Column("simulated", Boolean)]


def _forecast() -> list[Column[Any]]:
    amounts = (Column(name, Double) for name in ("expected", "low", "high"))
    return [*_scored(), Column("status", Text), *amounts, Column("reason", Text), Column("remarks", Text)]


def _alert() -> list[Column[Any]]:
    return [
        Column("published_at", Moment),
        Column("model", Text),
        Column("as_of", Date),
        Column("status", Text),
        *(Column(name, Double) for name in ("risk", "threshold", "expected_ppv")),
        Column("horizon_days", Integer),
        Column("reasons", Text),
        Column("review_action", Text),
        Column("review_until", Date),
        Column("reviewer", Text),
        Column("reviewed_at", Moment),
    ]


def _visit() -> list[Column[Any]]:
    return [*_published(), Column("patient_id", Name, index=True), Column("status", Text)]


def number_in(id_: ColumnElement[str]) -> ColumnElement[str]:
    """What follows an id's last colon: the number on the chart, without the feed's name for its issuer."""
    # An index serves only the same text, so nothing here is a parameter.
    colon, nothing = (literal_column(each, Text) for each in ("':'", "''"))
    issuer = func.rtrim(id_, func.replace(id_, colon, nothing))
    return func.substr(id_, func.length(issuer) + literal_column("1", Integer), type_=Text)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


# A rescore rewrites every row. With room for each on its own page, PostgreSQL leaves the index alone.
_REWRITTEN: dict[str, Any] = {"postgresql_with": {"fillfactor": 45}}

# One event scores all of a patient's targets, and one row for them all is written twelve times faster than
# a row for each. `scores` maps each target to a `rows.PackedScore`.
patient_scores = Table(
    "patient_scores", metadata, *_keys("patient_id"), *_scored(), Column("scores", Text), **_REWRITTEN
)
# With the day first in its key, a rescore writes to one part of the index, however long the history is.
# So to find a patient, name every day in `history_days`.
history_days = Table("history_days", metadata, _day())
patient_score_days = Table(
    "patient_score_days", metadata, _day(), *_keys("patient_id"), *_scored(), Column("scores", Text)
)
# See `ranking`.
ranked_scores = Table(
    "ranked_scores",
    metadata,
    *_keys("patient_id", "target"),
    Column("sequence", BigInteger),
    Column("risk", Double),
    Column("rank", Double),
    Column("alerting", Boolean),
    Index(None, "target", "rank", "alerting"),
    Index(None, "rank"),
    sqlite_with_rowid=False,
)
targets = Table("targets", metadata, *_keys("target"), Column("floor", Double), Column("ranked", Integer))
outcomes = Table(
    "outcomes",
    metadata,
    *_keys("patient_id", "target"),
    Column("date", Date, primary_key=True),
    Column("sequence", BigInteger),
    Column("is_retracted", Boolean),
)
forecasts = Table("forecasts", metadata, *_keys("patient_id"), *_forecast(), **_REWRITTEN)
forecast_days = Table("forecast_days", metadata, _day(), *_keys("patient_id"), *_forecast())
alerts = Table(
    "alerts",
    metadata,
    *_keys("patient_id", "target"),
    Column("sequence", BigInteger),
    *_alert(),
    Index(None, "review_action", **_where("review_action IS NOT NULL")),
)
alert_log = Table(
    "alert_log",
    metadata,
    *_keys("patient_id", "target"),
    Column("sequence", BigInteger, primary_key=True),
    *_alert(),
    Index(None, "as_of"),
)
merges = Table("merges", metadata, *_keys("patient_id"), Column("merged_into", Name, index=True))

visits = Table(
    "visits",
    metadata,
    *_keys("txn", "setting"),
    *_visit(),
    Column("date", Date),
    Column("filed_date", Date, index=True),
    Column("attention", Double, index=True),
    Column("summary", Text),
    Column("message", Text),
    # Null unless `message` is partial. Then it is the last whole one, or empty.
    Column("last_whole", Text),
)
visit_days = Table(
    "visit_days", metadata, *_keys("txn", "setting"), _day(index=True), *_visit(), Column("codes", Text)
)
# A merge changes a note's patient and nothing else, so that column has a sequence of its own.
notes = Table(
    "notes",
    metadata,
    *_keys("note_id"),
    Column("patient_id", Name, index=True),
    *(Column(name, BigInteger, server_default="-1") for name in ("owner_sequence", "sequence")),
    Column("published_at", Moment, index=True),
    Column("version", BigInteger),
    Column("date", Date),
    *(Column(name, Text) for name in ("model", "status", "kind", "setting", "txn")),
)
for _id in (visits.c.txn, visits.c.patient_id, notes.c.note_id, notes.c.patient_id, merges.c.patient_id):
    Index(f"{_id.table.name}_by_number_in_{_id.name}", number_in(_id))
note_topics = Table(
    "note_topics",
    metadata,
    *_keys("note_id", "topic"),
    Column("sequence", BigInteger),
    Column("segments", Text),
)
# The latest message for each key of any other declared output.
other_outputs = Table(
    "other_outputs",
    metadata,
    *_keys("topic", "key"),
    Column("sequence", BigInteger),
    Column("published_at", Moment),
    Column("patient_id", Name, index=True),
    Column("message", Text),
)
dead_letters = Table(
    "dead_letters",
    metadata,
    *_keys("id"),
    Column("checksum", BigInteger, primary_key=True),
    Column("topic", Text),
    Column("cause", Text),
    Column("refused_at", Moment),
    Column("replayed", Boolean, server_default=false()),
    Index(None, "topic", "cause", "refused_at", "replayed"),
)

# Keyed hashes of erased patients, visits and notes. Their outputs up to `sequence` are dropped.
tombstones = Table("tombstones", metadata, *_keys("pseudonym"), Column("sequence", BigInteger))
positions = Table(
    "positions",
    metadata,
    *_keys("topic"),
    Column("partition", Integer, primary_key=True),
    Column("topic_id", Text),
    Column("next_offset", BigInteger),
)
# One row. Every writing transaction starts by raising `generation`, so they run one at a time.
site = Table(
    "site",
    metadata,
    Column("generation", BigInteger, nullable=False, server_default="0"),
    Column("secret_check", Text),
    Column("writer", Text),
    Column("lease_until", Moment),
    Column("caught_up_at", Moment),
    Column("has_gaps", Boolean, nullable=False, server_default=false()),
    Column("needs_scrub", Boolean, nullable=False, server_default=false()),
)
