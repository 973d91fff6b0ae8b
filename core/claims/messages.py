"""Builds the claims agent's outputs, a column at a time."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from numpy.typing import NDArray

from core.claims.alerts import Flip
from core.claims.models import ClaimsModels, Label
from core.claims.retractions import Occurrence
from core.claims.statuses import REASONS, STATUS_NAMES
from core.contracts.scores import CostForecast, PatientOutput, RiskAlert, RiskScore
from core.engine.step import Message, encode
from core.history.days import NO_DAY, date_of
from core.history.scorers import RiskScores

DIED = "died"


class Headings(NamedTuple):
    """What each event's messages share, in columns. An id is its stem, and then what tells them apart."""

    keys: Sequence[bytes]
    id_stems: Sequence[str]
    patient_ids: Sequence[str]
    as_of: Sequence[dt.date | None]
    sequences: Sequence[int]

    @classmethod
    def of(
        cls,
        sources: Sequence[str],
        patient_ids: Sequence[str],
        sequences: Sequence[int],
        parts: Iterable[str],
        as_of: Sequence[int],
    ) -> "Headings":
        named = zip(sources, sequences, parts, strict=True)
        stems = [f"{source}-{sequence}-{part}" for source, sequence, part in named]
        return cls(list(map(str.encode, patient_ids)), stems, patient_ids, list(map(_date, as_of)), sequences)

    def row(self, row: int) -> "Headings":
        return Headings._make(column[row : row + 1] for column in self)

    def fill(
        self, contract: type[PatientOutput], ending: str, label: Label, *columns: Iterable[Any]
    ) -> Iterable[Message]:
        """`columns` are the contract's own fields, in its order. NaN is published as null."""
        keys, stems, *shared = self
        outputs = map(contract, [stem + ending for stem in stems], *shared, *map(repeat, label), *columns)
        return zip(keys, map(encode, outputs), strict=True)

    def one(self, contract: type[PatientOutput], ending: str, label: Label, *fields: Any) -> Message:
        """Of its only row."""
        [message] = self.fill(contract, ending, label, *([field] for field in fields))
        return message


@lru_cache(maxsize=20_000)
def _date(day: int) -> dt.date | None:
    return None if day == NO_DAY else date_of(day)


def day_text(day: int) -> str | None:
    return None if day == NO_DAY else date_of(day).isoformat()


def score_messages(
    rows: Headings,
    label: Label,
    horizons: Mapping[str, int],
    states: NDArray[Any],
    risks: NDArray[Any],
    alerting: NDArray[Any],
    scores: RiskScores,
    retracted: Collection[Occurrence],
) -> list[Message]:
    """`horizons` has the targets in order. The arrays are rows by targets; `scores` has the outcomes."""
    earlier = () if scores.earlier_events is None else set(map(tuple, scores.earlier_events.tolist()))
    by_target = []
    for column, (target, horizon) in enumerate(horizons.items()):
        own = states[:, column]
        fields = STATUS_NAMES.take(own), risks[:, column], alerting[:, column], REASONS.take(own)
        dates = _latest_dates(scores, column), _listed(earlier, column), _listed(retracted, column)
        columns = repeat(target), *(field.tolist() for field in fields), repeat(horizon), *dates
        by_target.append(rows.fill(RiskScore, target, label, *columns))
    return list(chain.from_iterable(zip(*by_target, strict=True)))


def _latest_dates(scores: RiskScores, target: int) -> Iterable[dt.date | None]:
    return repeat(None) if scores.outcome_day is None else map(_date, scores.outcome_day[:, target].tolist())


def _listed(occurrences: Collection[Occurrence], target: int) -> Iterable[list[dt.date] | None]:
    """Each row's dates, in order."""
    dates = defaultdict(list)
    for row, _, day in sorted(each for each in occurrences if each[1] == target):
        dates[row].append(date_of(day))
    return map(dates.get, count()) if dates else repeat(None)


def withdrawn_scores(
    row: Headings, label: Label, targets: Iterable[str], status: str, merged_into: str | None = None
) -> list[Message]:
    fields = status, None, False, None, None, None, None, None, merged_into
    return [row.one(RiskScore, target, label, target, *fields) for target in targets]


def alert_message(
    row: Headings, label: Label, flip: Flip, reasons: list[str], models: ClaimsModels, merged_into: str | None
) -> Message:
    target, is_raised = flip.target, not flip.cleared_because
    fields = target, "raised" if is_raised else "cleared", flip.risk, flip.threshold, reasons
    added = (
        models.horizons.get(target),
        flip.review,
        merged_into,
        models.expected_ppvs[target] if is_raised else None,
    )
    return row.one(RiskAlert, f"{target}-alert", label, *fields, *added)


def forecast_messages(
    rows: Headings,
    label: Label,
    amounts: Sequence[Sequence[float]],
    remarks: Mapping[int, list[str]],
    withheld: Mapping[int, str],
) -> list[Message]:
    """`withheld` says why each row's amounts must not be published."""
    forecasts = (
        forecast_fields(three, remarks.get(row, ()), withheld.get(row)).values()
        for row, three in enumerate(amounts)
    )
    return list(rows.fill(CostForecast, "cost", label, *zip(*forecasts, strict=True)))


def withdrawn_forecast(row: Headings, label: Label, status: str, merged_into: str | None) -> Message:
    return row.one(CostForecast, "cost", label, *forecast_fields((), (), status).values(), merged_into)


def forecast_fields(
    amounts: Sequence[float], remarks: Sequence[str], withheld: str | None
) -> dict[str, object]:
    """Those of `CostForecast`, in its order. `withheld` is a status, or DIED."""
    reason = DIED if withheld == DIED else None
    status = (
        "unavailable" if reason else withheld or ("unavailable" if math.isnan(amounts[0]) else "forecast")
    )
    expected, low, high = amounts if status == "forecast" else (None, None, None)
    return {
        "status": status,
        "expected": expected,
        "low": low,
        "high": high,
        "remarks": remarks,
        "reason": reason,
    }
