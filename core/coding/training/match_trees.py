"""Fits the trees that weigh a match. No feature names a code."""

import lzma
from collections.abc import Callable, Collection, Iterable
from itertools import compress

import numpy as np

from core.coding.text.context import Scan
from core.coding.text.reader import FEATURES, Matcher
from core.coding.text.status import Status

_RISING = (
    "coverage",
    "matched_weight",
    "own_share",
    "detail_gain",
    "in_lexicon",
    "coverage_in_text",
    "times_named",
    "title_coverage",
)
_FALLING = ("missing_weight", "heaviest_missing", "gaps", "items_crossed", "rivals", "unexplained_neighbours")
_SETTINGS = {"objective": "binary", "learning_rate": 0.07, "num_leaves": 12, "min_data_in_leaf": 40}
_SETTINGS |= {"lambda_l2": 10, "feature_fraction": 0.8, "num_threads": 1, "verbose": -1}
_ROUNDS = 120


def _without_encounter(code: str) -> str:
    """CodiEsp mostly leaves out an injury's seventh character, and its injuries would all seem wrong."""
    return code[:6].rstrip("X") if code.startswith(tuple("STVWXY")) else code


def fit_match_trees(
    matcher: Matcher, texts: Iterable[tuple[str, Collection[str]]], spelt: Callable[[str], str | None]
) -> bytes:
    """From texts with their codes. `spelt` gives a code as those texts' coders would have written it."""
    import lightgbm

    rows, truth = [], []
    for text, codes in texts:
        mentions, features = matcher.draft(text, Scan(text))
        stated = [each.status in (Status.PRESENT, Status.HISTORY) and not each.nested for each in mentions]
        rows.append(features[stated])
        coded = set(map(_without_encounter, codes))
        truth += [_without_encounter(spelt(each.code) or "") in coded for each in compress(mentions, stated)]
    data = lightgbm.Dataset(np.concatenate(rows), np.array(truth), feature_name=list(FEATURES))
    monotone = [(name in _RISING) - (name in _FALLING) for name in FEATURES]
    booster = lightgbm.train({**_SETTINGS, "monotone_constraints": monotone}, data, _ROUNDS)
    return lzma.compress(booster.model_to_string().encode())
