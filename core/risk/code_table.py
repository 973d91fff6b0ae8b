"""What a model knows of each diagnosis and service: its groups, its targets and its category."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.history import services
from core.history.code_sets import CodeSet, contains, edges_of, membership
from core.history.codes import CATEGORIES, CATEGORY_SHIFT, SYSTEM_SHIFT, SYSTEMS
from core.history.service_categories import KIND_BY_SYSTEM, category_edges, positions_in, system_edges
from core.ml.kernel import inline_kernel

TESTS: Final[CodeSet] = {
    "hcpcs": ["36415", "36416", "70010-76999", "77046-77086", "78012-78999", "80047-89398"],
    "specialty": ["69", "291U*", "laboratory", "clinical laboratory"],
}
"""Drawing blood, imaging and laboratory work; and a laboratory, by its CMS or taxonomy code."""

_CATEGORIES_A_SYSTEM = CATEGORIES // len(SYSTEMS)
_WHO = SYSTEMS.index("icd-10")


class CodeTable(NamedTuple):
    """Packed diagnoses, cut into stretches in which all mean the same."""

    edges: NDArray[np.int64]  # where each stretch begins, then an end past every code
    first_stretch: NDArray[np.uint32]  # by system and first three characters
    groups: NDArray[np.int64]  # a bit for each group, and the next bit for a code in none
    targets: NDArray[np.int64]  # a bit for each target, and then one for what each excludes
    category: NDArray[np.int64]  # position in the vocabulary, or -1

    def stretches(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self.edges, codes, "right") - 1


class ServiceTable(NamedTuple):
    """The same for services."""

    edges: NDArray[np.int64]  # where each stretch begins
    groups: NDArray[np.int64]  # a bit for each group
    targets: NDArray[np.int64]
    category: NDArray[np.int64]  # position in the vocabulary of services, or -1
    kind: NDArray[np.int64]  # position in KINDS
    is_test: NDArray[np.bool_]
    any_in_groups: bool
    any_in_targets: bool

    def stretches(self, words: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self.edges, words, "right") - 1


def categories_of(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Three-character categories. WHO's count as ICD-10-CM's, which nearly always mean the same."""
    categories = codes >> CATEGORY_SHIFT
    return np.where(codes >> SYSTEM_SHIFT == _WHO, categories - _CATEGORIES_A_SYSTEM, categories)


def code_table(groups: Sequence[CodeSet], targets: Sequence[CodeSet], vocabulary: Sequence[int]) -> CodeTable:
    known = np.array(vocabulary, np.int64)
    twins = np.concatenate([known, known[known >= _CATEGORIES_A_SYSTEM] + _CATEGORIES_A_SYSTEM])
    ends = edges_of((*groups, *targets), False)
    bounds = np.array([0, CATEGORIES])
    edges = np.unique(np.concatenate([ends, np.concatenate([twins, twins + 1, bounds]) << CATEGORY_SHIFT]))
    firsts = edges[:-1]
    in_groups = membership(groups, firsts, False)
    in_groups[in_groups == 0] = 1 << len(groups)
    positions = {category: position for position, category in enumerate(vocabulary)}
    category = np.array([positions.get(each, -1) for each in categories_of(firsts).tolist()], np.int64)
    categories_begun = -(-edges >> CATEGORY_SHIFT)
    first_stretch = np.repeat(np.arange(len(firsts), dtype=np.uint32), np.diff(categories_begun))
    return CodeTable(edges, first_stretch, in_groups, membership(targets, firsts, False), category)


def service_table(
    groups: Sequence[CodeSet], targets: Sequence[CodeSet], vocabulary: Sequence[int]
) -> ServiceTable:
    known, sets = np.array(vocabulary, np.int64), (*groups, *targets, TESTS)
    edges = np.unique(np.concatenate([edges_of(sets, True), category_edges(known), system_edges()]))
    in_groups, in_targets = membership(groups, edges, True), membership(targets, edges, True)
    return ServiceTable(
        edges,
        in_groups,
        in_targets,
        positions_in(known, edges),
        KIND_BY_SYSTEM[edges >> services.SYSTEM_SHIFT],
        contains(TESTS, edges, True),
        bool(in_groups.any()),
        bool(in_targets.any()),
    )


@inline_kernel
def stretch_of(edges: NDArray[np.int64], first_stretch: NDArray[np.uint32], code: int) -> int:
    stretch = np.int64(first_stretch[code >> CATEGORY_SHIFT])
    while edges[stretch + 1] <= code:
        stretch += 1
    return int(stretch)
