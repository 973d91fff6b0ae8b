"""Coded visits, read once into arrays that may lie on disk, so that training needs little memory."""

import datetime as dt
import heapq
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from core.coding.facts import TEXT, context_of, facts_of, text_of
from core.coding.lab_values import number
from core.coding.rows import Encoder, FeatureRows, Ints, gather_runs, rows_of
from core.coding.visit_record import VisitRecord
from core.coding.visit_text import TextCoder
from core.icd.codes import CM
from core.ml.ragged import starts_of

Item = TypeVar("Item")
MAX_HELD_OUT = 5_000
MAX_HELD_OUT_TEXTS = 2_000
_CHUNK = 4_096
# A column of record numbers must not crowd out the others.
_MAX_FEATURES_OF_FAMILY = 200_000


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    source = iter(items)
    while chunk := list(islice(source, size)):
        yield chunk


class Spool:
    """An array that is written in pieces and then read at random. This one is in memory."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()

    def write(self, piece: NDArray[Any]) -> None:
        self._buffer.write(piece.tobytes())

    def read(self, dtype: type) -> NDArray[Any]:
        return np.frombuffer(self._buffer.getbuffer(), dtype)


@dataclass
class Examples:
    """Features and codes are numbered as first met. `days` are ordinals, and 0 where unknown.

    `latest` and `latest_texts` hold the newest visits whole, oldest first, with their positions.
    """

    rows: FeatureRows
    label_starts: Ints
    labels: NDArray[np.int32]
    days: NDArray[np.int32]
    feature_names: list[str]
    feature_visits: Ints
    codes: list[str]
    latest: list[tuple[int, bytes]]
    latest_texts: list[tuple[int, bytes]]
    tally: Counter[str]
    fields: set[str]

    def __len__(self) -> int:
        return len(self.days)


@dataclass(frozen=True)
class TrainingSet:
    """Some of the examples, numbered as a model numbers its features and codes."""

    examples: Examples
    positions: Ints
    feature_numbers: NDArray[np.int32]
    code_numbers: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.positions)

    def only(self, positions: Ints) -> "TrainingSet":
        return TrainingSet(self.examples, positions, self.feature_numbers, self.code_numbers)

    def rows(self, positions: Ints) -> FeatureRows:
        return self.examples.rows.take(positions).renumber(self.feature_numbers)

    def labels(self, positions: Ints) -> tuple[Ints, Ints]:
        """Where each visit's codes start, and the codes."""
        starts, places = gather_runs(self.examples.label_starts, positions)
        return starts, self.code_numbers[self.examples.labels[places]].astype(np.int64)

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Ints]:
        shuffled = random.permutation(self.positions)
        return (shuffled[start : start + size] for start in range(0, len(shuffled), size))


def visit_ordinal(visit: VisitRecord) -> int:
    """For ordering by time. A visit that states only its year goes at that year's start."""
    if date := visit.date:
        return date.toordinal()
    year = number(str(visit.fields.get("year", "")))
    return dt.date(int(year), 1, 1).toordinal() if year and 1880 <= year <= dt.MAXYEAR else 0


class _Numbering(dict[str, int]):
    def __init__(self) -> None:
        self._families: Counter[str] = Counter()

    def number(self, name: str) -> int | None:
        if name not in self:
            family = name.partition(":")[0]
            if self._families[family] >= _MAX_FEATURES_OF_FAMILY:
                return None
            self._families[family] += 1
            self[name] = len(self)
        return self[name]


def gather_examples(
    visits: Iterable[VisitRecord],
    ignored: Collection[str],
    read_sources: Collection[str],
    text: TextCoder,
    spool: Callable[[], Spool] = Spool,
) -> Examples:
    """Visits with no code or no evidence teach nothing, and are only counted."""
    names, codes = _Numbering(), _Numbering()
    encoder = Encoder(names.number, ignored)
    features, fact_starts, sources, labels = (spool() for _ in range(4))
    fact_starts.write(np.zeros(1, np.int64))
    per_visit: list[NDArray[np.int32]] = []
    feature_visits = np.zeros(0, np.int64)
    latest: list[tuple[int, int, VisitRecord]] = []
    latest_texts: list[tuple[int, int, VisitRecord]] = []
    tally: Counter[str] = Counter()
    fields: set[str] = set()
    written = 0
    for chunk in chunks(visits, _CHUNK):
        encoded, sizes, chunk_labels = [], [], []
        for visit in chunk:
            fields.update(visit.fields)
            recorded = [] if visit.is_void else list(visit.recorded())
            facts = facts_of(visit, ignored, read_sources) if recorded else []
            if recorded and (read := text_of(visit, text, ignored, read_sources, visit.system or CM)):
                facts.append((TEXT, *read.features.split()))
            if not facts:
                tally["without evidence" if recorded else "without codes"] += 1
                continue
            entry = (visit_ordinal(visit), tally["used"], visit)
            _keep_latest(latest, entry, MAX_HELD_OUT)
            if facts[-1][0] == TEXT:
                _keep_latest(latest_texts, entry, MAX_HELD_OUT_TEXTS)
                tally["with text"] += 1
            tally["used"] += 1
            tally[f"system {visit.system}"] += 1
            encoded.append(
                [
                    encoder[context_of(visit.setting, visit.date, visit.sex, visit.age)],
                    *map(encoder.__getitem__, facts),
                ]
            )
            chunk_labels += [codes.setdefault(code, len(codes)) for code in recorded]
            sizes.append((len(facts) + 1, len(recorded), entry[0]))
        rows = rows_of(encoded)
        features.write(rows.features)
        fact_starts.write(rows.fact_starts[1:] + written)
        sources.write(rows.sources)
        labels.write(np.array(chunk_labels, np.int32))
        written += len(rows.features)
        per_visit.append(np.array(sizes, np.int32).reshape(-1, 3))
        feature_visits = np.pad(feature_visits, (0, len(names) - len(feature_visits)))
        feature_visits += np.bincount(rows.distinct_features(len(names) + 1)[1], minlength=len(names))
    fact_counts, label_counts, days = np.concatenate([np.zeros((0, 3), np.int32), *per_visit]).T
    return Examples(
        FeatureRows(
            starts_of(fact_counts),
            fact_starts.read(np.int64),
            features.read(np.int32),
            sources.read(np.uint8),
        ),
        starts_of(label_counts),
        labels.read(np.int32),
        days.copy(),
        list(names),
        feature_visits,
        list(codes),
        _packed(latest),
        _packed(latest_texts),
        tally,
        fields,
    )


def _keep_latest(
    heap: list[tuple[int, int, VisitRecord]], entry: tuple[int, int, VisitRecord], most: int
) -> None:
    (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, entry)


def _packed(heap: Sequence[tuple[int, int, VisitRecord]]) -> list[tuple[int, bytes]]:
    return [(position, visit.pack()) for _, position, visit in sorted(heap)]
