"""The part of a model that its targets share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.history import services
from core.history.code_sets import CodeSet
from core.history.codes import CATEGORY_SHIFT, unpack_code
from core.history.histories import Histories
from core.history.scorers import Memos
from core.history.service_categories import KIND_BY_SYSTEM, category_label
from core.risk import columns, memo_format
from core.risk.code_table import CodeTable, ServiceTable, code_table, service_table
from core.risk.encoding import Encoded, Items, count_diagnoses
from core.risk.memo_format import MemoIndex
from core.risk.outcomes import Rules, find_outcomes
from core.risk.rows import Rows
from core.risk.sequence_features import add_sequence_features
from core.risk.service_features import count_services
from core.risk.targets import Target
from core.risk.weekly import find_extent, read_weeks

Tables = tuple[CodeTable, ServiceTable]


@dataclass(frozen=True)
class Encoder:
    """The vocabularies hold the categories met in training, commonest first; `systems` has a bit for each.

    Counts are over the window of `lookback_weeks`, and so are the automata unless `whole_history`. A model
    of format 1 has no `service_vocabulary`, and reads diagnoses alone.
    """

    groups: dict[str, CodeSet]
    targets: Sequence[Target]
    vocabulary: list[int]
    systems: int
    lookback_weeks: int
    min_history_weeks: int
    whole_history: bool = False
    service_vocabulary: list[int] | None = None

    @property
    def _target_codes(self) -> list[CodeSet]:
        return [*(each.codes for each in self.targets), *(each.exclude for each in self.targets)]

    @cached_property
    def table(self) -> CodeTable:
        return code_table(list(self.groups.values()), self._target_codes, self.vocabulary)

    @cached_property
    def services(self) -> ServiceTable:
        return service_table(list(self.groups.values()), self._target_codes, self.service_vocabulary or [])

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.targets)

    @cached_property
    def category_names(self) -> list[str]:
        unpacked = (unpack_code(category << CATEGORY_SHIFT) for category in self.vocabulary)
        return [f"{'ICD-9' if system == 'icd-9-cm' else 'ICD-10'} {text}" for system, text in unpacked]

    @cached_property
    def service_names(self) -> list[str]:
        return list(map(category_label, self.service_vocabulary or []))

    @cached_property
    def descriptions(self) -> list[tuple[str, str]]:
        """Each feature's name and plain words."""
        of_services = None if self.service_vocabulary is None else self.service_names
        return columns.descriptions(list(self.groups), self.category_names, of_services)

    @cached_property
    def _service_kinds(self) -> NDArray[np.int64]:
        return np.asarray(
            KIND_BY_SYSTEM[np.array(self.service_vocabulary, np.int64) >> services.SYSTEM_SHIFT]
        )

    def index(self, memos: Memos | None, rows: int) -> MemoIndex:
        return MemoIndex.of(Memos.none(rows) if memos is None else memos, len(self.targets))

    def outcomes(
        self,
        histories: Histories,
        patients: NDArray[np.int64],
        as_of: NDArray[np.int32],
        memos: MemoIndex | None = None,
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """`RiskScores.outcome_day` and `earlier_events`."""
        memos = memos or self.index(None, len(patients))
        settled, tables = memos.fields[:, memo_format.SETTLED].copy(), (self.table, self.services, self.rules)
        sizes = len(self.targets), self.lookback_weeks
        latest, _, earlier = find_outcomes(histories, patients, as_of, memos, settled, *tables, *sizes)
        return latest, earlier

    def encode(
        self, histories: Histories, rows: Rows, memos: MemoIndex | None = None, tables: Tables | None = None
    ) -> Encoded:
        """Claims served or received after a row's `as_of` do not count."""
        count, groups, window = len(rows.patient), len(self.groups), self.lookback_weeks
        memos, (table, of_services) = memos or self.index(None, count), tables or (self.table, self.services)
        extent = find_extent(histories, rows, memos, window, self.whole_history)
        weekly = read_weeks(histories, rows, memos, extent, table, of_services, groups, window, 0)
        features, code_counts = np.zeros((count, len(self.descriptions))), np.zeros((count, 2), np.int64)
        reads_services = self.service_vocabulary is not None
        sizes = groups, len(self.vocabulary), window
        diagnoses = count_diagnoses(
            histories, rows, weekly, table, *sizes, reads_services, features, code_counts
        )
        if reads_services:
            first, kinds = columns.first_of_services(groups), self._service_kinds
            found = count_services(
                histories, rows, weekly, of_services, kinds, groups, window, features, first
            )
        else:
            found = Items(np.zeros(count + 1, np.int64), np.empty((0, 3), np.int32))
        add_sequence_features(weekly.starts, weekly.masks, window, groups, features)
        return Encoded(features, weekly, memos, histories.sex[rows.patient], diagnoses, found, code_counts)
