"""A member attribute for every patient: as a score from elsewhere, or as groups to check a model by."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.contracts.errors import UserError
from core.history.histories import Histories

_MAX_GROUPS = 20
_BANDS = 5
_MAX_LISTED = 30


def attribute_columns(histories: Histories, names: Sequence[str]) -> dict[str, list[Any]]:
    """Raises UserError if no member has one of them."""
    members = [histories.attributes(patient) for patient in range(histories.patients if names else 0)]
    keys = {key for member in members for key in member}
    return {
        name: [next((member[key] for key in own if key in member), None) for member in members]
        for name, own in matching_names(keys, names).items()
    }


def matching_names(known: set[str], names: Sequence[str]) -> dict[str, list[str]]:
    """Letter case and punctuation make no difference."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    found = {name: sorted(key for key in known if plain(key) == plain(name)) for name in names}
    for name, keys in found.items():
        if not keys:
            listed = f"; those that were read are {', '.join(sorted(known)[:_MAX_LISTED])}" if known else ""
            raise UserError(f"no member has a column or attribute {name!r}{listed}")
    return found


def as_numbers(values: Sequence[Any]) -> NDArray[np.float64]:
    """NaN where there is none."""
    numbers = np.full(len(values), np.nan)
    for at, value in enumerate(values):
        with suppress(TypeError, ValueError):
            numbers[at] = float(value)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_scores(columns: Mapping[str, Sequence[Any]]) -> dict[str, NDArray[np.float64]]:
    scores = {name: as_numbers(values) for name, values in columns.items()}
    for name, numbers in scores.items():
        if np.isnan(numbers).all():
            raise UserError(f"--baseline: the attribute {name!r} holds no numbers")
    return scores


def as_groups(values: Sequence[Any]) -> NDArray[Any]:
    """A label for each. Many numbers are cut into fifths, and of many texts the rarest are `other`."""
    labels = [
        "unknown"
        if value is None
        else f"{value:.15g}"
        if type(value) is float
        else str(value).strip().casefold()
        for value in values
    ]
    counts, numbers = Counter(labels), as_numbers(values)
    known = ~np.isnan(numbers)
    if len(counts) > _MAX_GROUPS and known.sum() == len(labels) - counts["unknown"]:
        edges = np.quantile(numbers[known], np.arange(1, _BANDS) / _BANDS)
        bands, banded = np.searchsorted(edges, numbers), np.array(labels, object)
        for rank, band in enumerate(np.unique(bands[known]), 1):
            own = known & (bands == band)
            banded[own] = f"band {rank}: {numbers[own].min():.6g} to {numbers[own].max():.6g}"
        return banded
    common = dict(counts.most_common(_MAX_GROUPS))
    return np.array([label if label in common else "other" for label in labels], object)
