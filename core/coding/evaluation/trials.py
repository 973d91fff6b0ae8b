"""Coded visits changed on purpose: still open, short of a code, or with a wrong one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.coding.coder import Case
from core.coding.facts import SOURCES
from core.coding.network.batches import missing_while_open
from core.coding.vocabulary import Vocabulary

WRONG_KINDS = {
    "frequency": "a code drawn by frequency",
    "sibling": "a sibling of a true code, each as likely",
    "frequent_sibling": "a sibling of a true code, drawn by frequency",
}


class Planted(NamedTuple):
    """`case` is visit number `visit`, with `code` recorded in place of the true code `rival`."""

    kind: str
    visit: int
    case: Case
    code: str
    rival: str


def while_open(case: Case, random: np.random.Generator) -> Case:
    sources = np.array([fact.source for fact in case.facts], np.uint8)
    return case.keep_facts(
        (~missing_while_open(sources, np.zeros(len(sources), np.int64), 1, random)).tolist()
    )


def one_source(case: Case, source: str) -> Case:
    return case.keep_facts([fact.source == SOURCES.index(source) for fact in case.facts])


def partly_coded(case: Case, random: np.random.Generator) -> Case:
    progress = random.uniform(0.3, 0.9)
    return case.with_codes([code for code in case.recorded if random.random() < progress])


def _swapped(case: Case, true: str, wrong: str) -> Case:
    # Added beside the true codes, a wrong one would give itself away by making the visit too full.
    return case.with_codes([wrong if code == true else code for code in case.recorded])


def plant(cases: Sequence[Case], vocabulary: Vocabulary, random: np.random.Generator) -> list[Planted]:
    """For each visit, one wrong code of each kind that it allows."""
    planted: list[Planted] = []
    cumulative = np.cumsum(vocabulary.counts)
    for visit, case in enumerate(cases if vocabulary.codes else ()):
        true = list(case.recorded)
        rival = true[random.integers(len(true))]
        drawn = case.view.shown[int(np.searchsorted(cumulative, random.integers(cumulative[-1]), "right"))]
        if drawn and drawn not in true:
            planted.append(Planted("frequency", visit, _swapped(case, rival, drawn), drawn, rival))
        siblings = {
            code: n
            for n in vocabulary.siblings(rival)
            if (code := case.view.shown[n]) and code not in true and vocabulary.counts[n]
        }
        counts = np.array([vocabulary.counts[n] for n in siblings.values()])
        for kind, weights in (
            (("sibling", np.ones(len(counts))), ("frequent_sibling", counts)) if siblings else ()
        ):
            code = list(siblings)[random.choice(len(siblings), p=weights / weights.sum())]
            planted.append(Planted(kind, visit, _swapped(case, rival, code), code, rival))
    return planted
