"""What the agent counts, to show when visits stop resembling those that the model learnt from."""

from collections import Counter
from collections.abc import Sequence

from core.coding.coder import Case
from core.coding.facts import SOURCES
from core.coding.rows import Ints
from core.contracts.suggestions import Suggestion
from core.ml.drift import histogram

_AGE_EDGES = (5, 18, 35, 50, 65, 80)
_PROBABILITY_EDGES = (0.1, 0.25, 0.5)
_COUNT_NAMES = ("registration_fields", *SOURCES[1:])


def best_probability(suggestions: Sequence[Suggestion]) -> float:
    return next((each.probability for each in suggestions if each.basis != "history"), 0.0)


def histograms(cases: Sequence[Case], best_probabilities: Sequence[float]) -> dict[str, Ints]:
    """Scores are binned only before coding starts, since each recorded code takes a likely one away."""
    ages = [case.age for case in cases if case.age is not None]
    scored = zip(cases, best_probabilities, strict=True)
    uncoded = [best for case, best in scored if case.has_evidence and not case.recorded]
    binned = {"coding_age": (ages, _AGE_EDGES), "coding_best_probability": (uncoded, _PROBABILITY_EDGES)}
    return {name: histogram(values, edges, "above") for name, (values, edges) in binned.items()}


def item_counts(cases: Sequence[Case]) -> Counter[str]:
    """Items are counted once for each revision that reads them."""
    counts: Counter[str] = Counter()
    kinds = Counter((fact.source, fact.unknown) for case in cases for fact in case.facts[1:])
    for (source, unknown), count in kinds.items():
        counts[_COUNT_NAMES[source]] += count
        counts[f"unknown_{_COUNT_NAMES[source]}"] += count * unknown
    for case in cases:
        for code in case.recorded:
            counts["recorded_codes"] += 1
            counts["unknown_recorded_codes"] += not case.view.covered_by(code)
    return counts
