"""Leaves what a `run` published in an SQLite file."""

import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import Self

import orjson

from core.contracts import agents, topics
from core.contracts.decoding import cause_of
from core.contracts.errors import Outage, UserError
from core.engine.erasure import Pseudonyms
from core.engine.step import Message
from streams.database.changes import Changes
from streams.database.connection import Database
from streams.database.queries.status import database_status
from streams.database.writer import Writer

_ROWS_A_WRITE = 50_000
_HAS_OUTCOME_DATE = re.compile(b"outcome_date").search


class RunDatabase:
    """The file appears, whole, when the `with` block ends with no error. An old one goes at its start."""

    def __init__(self, path: Path) -> None:
        self._path, self._draft = path, path.with_name(f".{path.name}.draft")
        self._database = Database(self._draft, writable=True)
        # The key is thrown away, so the file's hashes of erased patients can never be tested against an id.
        self._writer = Writer(self._database, Pseudonyms(secrets.token_bytes(32)))
        self._changes = Changes()
        self._last: dict[str, dict[bytes | None, tuple[bytes, ...]]] = {
            topics.RISK_SCORES: {},
            topics.COST_FORECASTS: {},
        }
        self._now = time.time_ns() // 10**6

    def __enter__(self) -> Self:
        with suppress(Outage), Database(self._path) as old, old.transaction() as connection:
            if database_status(connection).follows_topics:
                raise UserError(f"{self._path} is a worker's database, with its history: give another --out")
        for path in (self._path, self._draft):
            _remove(path)
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        try:
            with self._database:
                if kind is None:
                    self._finish()
            if kind is None:
                self._draft.replace(self._path)
        finally:
            _remove(self._draft)

    def write(self, topic: str, messages: Sequence[Message]) -> None:
        """A `Sink`."""
        if topic == topics.DEAD_LETTERS:
            for _, value in messages:
                letter = orjson.loads(value)
                letter_id, cause = (
                    "{topic}:{partition}:{offset}".format_map(letter),
                    cause_of(letter["reason"]),
                )
                self._changes.add_dead_letter(letter_id, 0, letter["topic"], cause, self._now)
            self._write_if_large()
        elif messages and topic in self._last:
            self._hold(topic, messages)
        elif any(output.covers(topic) for output in agents.OUTPUTS):
            self._add(topic, list(map(itemgetter(1), messages)))

    def _hold(self, topic: str, messages: Sequence[Message]) -> None:
        """A run publishes all on one day, so of a patient's many events only the last need be decoded.

        Its models never change, so each event has as many messages, one after another.
        """
        keys, values = list(map(itemgetter(0), messages)), list(map(itemgetter(1), messages))
        events = groupby(map(orjson.loads, values), itemgetter("patient_id", "sequence"))
        size = len(list(next(events)[1]))
        self._last[topic].update(zip(keys[::size], zip(*[iter(values)] * size, strict=True), strict=True))
        # A recurring event's earlier dates drop out of later scores.
        dated = filter(_HAS_OUTCOME_DATE, values)
        self._add(topic, [value for value in dated if b'"status":"diagnosed"' not in value])

    def _add(self, topic: str, values: Sequence[bytes]) -> None:
        self._changes.add(topic, values, repeat(self._now))
        self._write_if_large()

    def _write_if_large(self) -> None:
        if len(self._changes) > _ROWS_A_WRITE:
            self._writer.write(self._changes)
            self._changes = Changes()

    def _finish(self) -> None:
        for topic, last in self._last.items():
            events = iter(last.values())
            while values := list(chain.from_iterable(islice(events, _ROWS_A_WRITE // 10))):
                self._add(topic, values)
        self._writer.write(self._changes)
        self._writer.scrub()
        self._database.seal()


def _remove(path: Path) -> None:
    for ending in ("", "-wal", "-shm"):
        path.with_name(path.name + ending).unlink(missing_ok=True)
