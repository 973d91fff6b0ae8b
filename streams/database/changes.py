"""Collects published messages until they are written. Any order, and any repeat, ends in the same rows."""

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from core.contracts import agents
from core.contracts.notes import NoteOwner, NoteSegments
from core.contracts.scores import CostForecast, RiskAlert, RiskScore
from core.contracts.suggestions import Suggestions
from core.engine.step import MILLISECONDS_A_DAY
from streams.database import rows
from streams.database.bulk import Row, Upsert, to_json

Key = tuple[str, ...]
"""Of a visit, a note or another output: its table's name, and then its key there."""
# PostgreSQL stores no NUL. One character takes its place, so offsets into a text still hold.
_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


class _Latest(msgspec.Struct, gc=False):
    """The last event that was published for one patient or visit on one day."""

    sequence: int
    timestamp: int
    message: Any
    by_target: dict[str, RiskScore] = {}


def _by_day() -> defaultdict[int, dict[Any, _Latest]]:
    return defaultdict(dict)


class Changes:
    """Timestamps are those of publication, in milliseconds since 1970.

    A feed can bring many outputs a day for one patient or visit, and only each day's last is kept. So those
    wait as messages, and become rows at the end.
    """

    def __init__(self, were_published: bool = True) -> None:
        self._were_published = were_published
        self.erased_patients: set[str] = set()
        self.erased_pseudonyms: set[str] = set()
        self.erased_keys: dict[Key, int] = {}
        """With the sequence of each erasure."""
        self.unreadable: Counter[str] = Counter()
        """By topic, messages that its contract refuses. No agent wrote them."""
        self._rows: defaultdict[Upsert, dict[Any, Row]] = defaultdict(dict)
        self._scores, self._forecasts, self._visits = _by_day(), _by_day(), _by_day()

    def __len__(self) -> int:
        """The rows and events that it holds."""
        groups: list[dict[Any, Any]] = [self._rows, self._scores, self._forecasts, self._visits]
        return sum(len(held) for group in groups for held in group.values())

    def add(self, topic: str, values: Sequence[bytes], timestamps: Iterable[int]) -> None:
        """Of a live output topic."""
        output = agents.output_of(topic)
        assert output is not None
        messages = self._decode(topic, output.contract, values)
        timed: Iterable[tuple[Any, int]] = zip(messages, timestamps, strict=False)
        if self.unreadable:
            timed = (pair for pair in timed if pair[0] is not None)
        if output.contract is RiskScore:
            self._add_scores(timed)
        elif output.contract is CostForecast:
            self._add_forecasts(timed)
        else:
            for message, timestamp in timed:
                self._add_one(topic, message, timestamp)

    def add_dead_letter(self, letter_id: str, checksum: int, topic: str, cause: str, timestamp: int) -> None:
        row = {"id": letter_id, "checksum": checksum, "topic": topic, "cause": cause}
        self._put(rows.DEAD_LETTERS, row | {"refused_at": rows.moment(timestamp)})

    def add_replay(self, letter_id: str, checksum: int) -> None:
        self._put(rows.REPLAYS, {"id": letter_id, "checksum": checksum, "replayed": True})

    def erase_key(self, key: Key, sequence: int) -> None:
        self.erased_keys[key] = max(sequence, self.erased_keys.get(key, sequence))

    def row_groups(self) -> list[tuple[Upsert, list[Row]]]:
        """No key comes twice in a group. Only what was published enters the history."""
        groups = [(rule, list(own.values())) for rule, own in self._rows.items()]
        for _, held in sorted(self._scores.items()):
            groups.append(
                (rows.SCORES, [rows.scores_row(e.message, e.by_target, e.timestamp) for e in held.values()])
            )
        for _, held in sorted(self._forecasts.items()):
            groups.append(
                (rows.FORECASTS, [rows.forecast_row(e.message, e.timestamp) for e in held.values()])
            )
        for _, held in sorted(self._visits.items()):
            current, kept = zip(
                *(rows.visit_rows(e.message, e.timestamp) for e in held.values()), strict=True
            )
            groups += [(rows.VISITS, list(current)), (rows.VISIT_DAYS, list(kept))]
        days = {own[0]["day"] for rule, own in groups if rule.history is not None}
        groups.append((rows.DAYS, [{"day": day} for day in days]))
        if self._were_published:
            return groups
        return [
            (rows.CURRENT_ONLY.get(rule, rule), own) for rule, own in groups if rule not in rows.HISTORIES
        ]

    def score_groups(self) -> Iterator[dict[str, dict[str, RiskScore]]]:
        """By patient and target."""
        for _, held in sorted(self._scores.items()):
            yield {patient_id: latest.by_target for patient_id, latest in held.items()}

    def _decode(self, topic: str, contract: type, values: Sequence[bytes]) -> list[Any]:
        """None stands for a message that cannot be read."""
        decoder, lines = _decoder(contract), b"\n".join(values)
        try:
            if b"\\u0000" not in lines and len(messages := decoder.decode_lines(lines)) == len(values):
                return messages
        except ValueError:
            pass
        messages = []
        for value in values:
            try:
                messages.append(decoder.decode(_NUL.sub(rb"\1\\ufffd", value)))
            except ValueError:
                messages.append(None)
                self.unreadable[topic] += 1
        return messages

    def _add_scores(self, timed: Iterable[tuple[RiskScore, int]]) -> None:
        for score, timestamp in timed:
            held, patient_id = self._scores[timestamp // MILLISECONDS_A_DAY], score.patient_id
            latest = held.get(patient_id)
            if latest is None or latest.sequence < score.sequence:
                held[patient_id] = _Latest(score.sequence, timestamp, score, {score.target: score})
                if score.status != "scored":
                    self._add_ending(score)
            elif latest.sequence == score.sequence:
                latest.by_target[score.target] = score
            # A diagnosis stays on the current score. An event that recurs gives way to the next.
            if score.outcome_date and score.status != "diagnosed":
                self._add_outcomes(score, [score.outcome_date, *(score.earlier_outcome_dates or ())], False)
            if score.retracted_outcome_dates:
                self._add_outcomes(score, score.retracted_outcome_dates, True)

    def _add_outcomes(self, score: RiskScore, dates: Iterable[dt.date], is_retracted: bool) -> None:
        row = {"patient_id": score.patient_id, "target": score.target, "sequence": score.sequence}
        for date in dates:
            self._put(rows.OUTCOMES, row | {"date": date, "is_retracted": is_retracted})

    def _add_forecasts(self, timed: Iterable[tuple[CostForecast, int]]) -> None:
        for forecast, timestamp in timed:
            _hold(self._forecasts, forecast.patient_id, forecast.sequence, forecast, timestamp)
            if forecast.status != "forecast":
                self._add_ending(forecast)

    def _add_ending(self, message: RiskScore | CostForecast) -> None:
        if message.status == "erased":
            self.erased_patients.add(message.patient_id)
        elif message.merged_into:
            self._add_merge(message.patient_id, message.merged_into)

    def _add_merge(self, ended: str | None, into: str | None) -> None:
        if ended and into:
            self._rows[rows.MERGES][ended] = {"patient_id": ended, "merged_into": into}

    def _add_one(self, topic: str, message: Any, timestamp: int) -> None:
        is_erased = getattr(message, "status", None) == "erased"
        match message:
            case RiskAlert(status="cleared") if message.reasons[0].startswith("erased"):
                self.erased_patients.add(message.patient_id)
            case RiskAlert():
                self._put(rows.ALERTS, row := rows.alert_row(message, timestamp))
                self._put(rows.ALERT_LOG, row)
            case Suggestions() if is_erased:
                self.erase_key(("visits", message.txn, message.setting), message.revision)
            case Suggestions():
                _hold(self._visits, (message.txn, message.setting), message.revision, message, timestamp)
                self._add_merge(message.merged_from, message.patient_id)
            case NoteSegments() | NoteOwner() if is_erased:
                self.erase_key(("notes", message.note_id), message.sequence)
            case NoteSegments():
                self._put(rows.NOTE_OWNERS, rows.note_owner_row(message))
                self._put(rows.NOTES, rows.note_row(message, timestamp))
                self._put(rows.NOTE_TOPICS, rows.note_topic_row(message))
            case NoteOwner():
                self._put(rows.NOTE_OWNERS, rows.note_owner_row(message))
                self._add_merge(message.merged_from, message.patient_id)
            case _:
                self._add_other(topic, message, timestamp, is_erased)

    def _add_other(self, topic: str, message: Any, timestamp: int, is_erased: bool) -> None:
        output = agents.output_of(topic)
        assert output is not None
        key = ":".join(str(getattr(message, name)) for name in output.key)
        row = {"topic": topic, "key": key, "sequence": getattr(message, output.order)}
        if is_erased:
            self.erase_key(("other_outputs", topic, key), row["sequence"])
        else:
            row |= {"published_at": rows.moment(timestamp), "message": to_json(message)}
            self._put(rows.OTHERS, row | {"patient_id": getattr(message, "patient_id", None)})

    def _put(self, rule: Upsert, row: Row) -> None:
        held, key = self._rows[rule], tuple(row[column.name] for column in rule.table.primary_key)
        if key not in held or (rule.order and held[key][rule.order] < row[rule.order]):
            held[key] = row


def _hold(days: defaultdict[int, dict[Any, _Latest]], key: Any, sequence: int, message: Any, at: int) -> None:
    held = days[at // MILLISECONDS_A_DAY]
    if key not in held or held[key].sequence < sequence:
        held[key] = _Latest(sequence, at, message)


@cache
def _decoder(contract: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(contract)
