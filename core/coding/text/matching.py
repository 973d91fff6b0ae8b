"""Finds names among a note's words, whole or in part and in any order, and settles which of them stand."""

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.coding.text.context import Scan
from core.coding.text.names import Kind, Name
from core.coding.text.status import Status
from core.coding.text.words import Slot, concepts
from core.ml.kernel import inline_kernel, kernel
from core.ml.ragged import owners_of, starts_of

Array = NDArray[Any]
SIDES = ("left", "right", "bilater")

# The columns of a match. From COVERAGE on they are its features.
NAME, FIRST, LAST, MASK, STATUS, FATE, PARENT, LOW, HIGH = range(9)
COVERAGE, MATCHED, MISSING, WORST_MISSING, WORDS, GAPS, ITEMS, PHRASES, KIND, OWN, RIVALS, NEIGHBOURS = range(
    9, 21
)
IN_TEXT = 21
FEATURES = (
    *("coverage", "matched_weight", "missing_weight", "heaviest_missing", "words", "gaps", "items_crossed"),
    *("phrases_crossed", "kind", "own_share", "rivals", "unexplained_neighbours", "coverage_in_text"),
)
DROPPED, WHOLE, PARTIAL, NESTED = range(4)

_MIN_COVERAGE = 0.62
_MIN_LONE_WEIGHT = 6.5
"""A partial match of one word needs a word that few categories use."""
_REACH = 8
_MAX_GAPS, _MAX_RIVALS = 3, 3
_MATCHES_A_WORD = 10
_LEXICON_MERIT = 2
_LAST_LEXICON_KIND = int(Kind.MEDICATION)
_UNCERTAIN, _HISTORY, _HEADER = map(int, (Status.UNCERTAIN, Status.HISTORY, Status.HEADER))
_CACHED_WORDS = 100_000
# A partial match that lacks one of these is another condition altogether.
_ESSENTIAL = (
    "pregnancy childbirth puerperium maternal newborn fetus fetal obstetric delivery labor abortion "
    "congenital postprocedural intraoperative cancer metastasis benign neoplasm insitu poisoning toxic "
    "adverse underdosing diabetes tuberculosis syphilitic fracture alcohol drug sequelae transplant device "
    "prosthesis implant hereditary laceration disease"
)


class _Packed(dict[Slot, bytes]):
    """For each word: whether it is solid, how many of its concepts the names use, and their numbers."""

    def __init__(self, numbers: dict[str, int]) -> None:
        self._numbers = numbers

    def __missing__(self, slot: Slot) -> bytes:
        if len(self) >= _CACHED_WORDS:
            self.clear()
        # A side, number or letter between two words of a name is no gap.
        solid = len(slot[0]) > 1 and not slot[0][0].isdigit() and slot[0] not in SIDES
        known = [self._numbers[concept] for concept in slot if concept in self._numbers]
        packed = self[slot] = array("i", [solid, len(known), *known]).tobytes()
        return packed


class NameIndex:
    """The lexicon's `names` must come first: a later one with the same words as theirs is dropped."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names: list[Name] = []
        worded: list[frozenset[str]] = []
        curated: set[frozenset[str]] = set()
        for name in names:
            words = frozenset(concepts(name.text))
            if words and (name.kind <= _LAST_LEXICON_KIND or words not in curated):
                if name.kind == Kind.LEXICON:
                    curated.add(words)
                self.names.append(name)
                worded.append(words)
        uses: dict[str, set[str]] = {}
        for name, words in zip(self.names, worded, strict=True):
            uses.setdefault(name.codes[0][:3] if name.codes else "", set()).update(words)
        categories = Counter(chain.from_iterable(uses.values()))
        numbers = self.numbers = {word: n for n, word in enumerate(sorted(categories))}
        weights = np.log1p(len(uses) / np.array([categories[word] for word in numbers]))
        self.weights: dict[str, float] = dict(zip(numbers, weights.tolist(), strict=True))
        essential = np.zeros(len(numbers), bool)
        essential[[numbers[word] for word in (*concepts(_ESSENTIAL), *SIDES) if word in numbers]] = True

        # Each name's words, heaviest first. It is filed under as many as a match cannot do without.
        starts = starts_of(np.array(list(map(len, worded))))
        owners, flat = owners_of(starts), np.array([numbers[word] for words in worded for word in words])
        flat = flat[np.lexsort((flat, -weights[flat], owners))]
        kinds = np.array([name.kind for name in self.names], np.int64)
        totals = np.bincount(owners, weights[flat])
        before = np.cumsum(weights[flat]) - weights[flat]
        spare = np.where(kinds <= _LAST_LEXICON_KIND, 0, 1 - _MIN_COVERAGE) * totals
        filed = before - before[starts[:-1]][owners] <= spare[owners] + 1e-6
        postings = owners[filed][np.argsort(flat[filed], kind="stable")]
        posting_starts = starts_of(np.bincount(flat[filed], minlength=len(numbers)))
        # Most names fail on their first word or two, so the postings carry a copy, which is read in order.
        copied_starts = starts_of(np.diff(starts)[postings])
        copied = (
            np.arange(copied_starts[-1]) + (starts[postings] - copied_starts[:-1])[owners_of(copied_starts)]
        )
        filing = posting_starts, postings, copied_starts, flat[copied].astype(np.int32), spare[postings]
        self._arrays = (*filing, kinds, totals, weights, essential)
        self._packed = _Packed(numbers)
        self.wordings = starts, flat, weights
        """Where each name's words start, their numbers, and each number's weight."""

    def match(self, scan: Scan) -> NDArray[np.float64]:
        """A row for each match that was not dropped."""
        words = scan.terms.slots
        packed = np.frombuffer(b"".join(map(self._packed.__getitem__, words)), np.int32)
        layout, statuses = scan.layout(), np.frombuffer(scan.statuses, np.uint8).astype(np.int64)
        numbers, places, solid = _unpack(packed, statuses)
        matches = np.empty((_MATCHES_A_WORD * len(words) + 1_000, IN_TEXT + 1))
        matches = matches[: _find(numbers, places, layout, statuses, solid, self._arrays, matches)]
        order = np.lexsort(_sort_keys(matches))
        _settle(matches, order, layout, statuses, solid)
        kept: NDArray[np.float64] = matches[order[matches[order, FATE] != DROPPED]]
        return kept


@kernel
def _unpack(packed: Array, statuses: Array) -> tuple[Array, Array, Array]:
    """The concepts outside headers, the word that each is of, and which words are solid."""
    numbers, places = np.empty(len(packed), np.int64), np.empty(len(packed), np.int64)
    solid = np.empty(len(statuses), np.bool_)
    at = count = 0
    for word in range(len(statuses)):
        solid[word], size = packed[at], packed[at + 1]
        for n in range(size if statuses[word] != _HEADER else 0):
            numbers[count], places[count] = packed[at + 2 + n], word
            count += 1
        at += 2 + size
    return numbers[:count], places[:count], solid


@kernel
def _sort_keys(matches: Array) -> Array:
    """Close matches come before loose ones, and those before partial ones. Merit decides among them."""
    keys = np.empty((2, len(matches)))
    for n, row in enumerate(matches):
        merit = row[MATCHED] - row[MISSING] - row[GAPS] - row[KIND] / 20
        keys[0, n] = -(merit + _LEXICON_MERIT * (row[KIND] <= _LAST_LEXICON_KIND))
        keys[1, n] = 3 if row[MISSING] > 0 else min(row[GAPS] + row[PHRASES], 1) + min(row[ITEMS], 1)
    return keys


@inline_kernel
def _go_together(first: int, second: int) -> bool:
    """A finding and its likely cause make one name. No other two statuses do."""
    return first == second or first + second == _UNCERTAIN


@kernel
def _find(
    numbers: Array, places: Array, layout: Array, statuses: Array, solid: Array, index: Any, matches: Array
) -> int:
    """Around each word, try the names that are filed under it. Returns how many rows were filled."""
    posting_starts, postings, starts, name_words, spares, kinds, totals, weights, essential = index
    clauses, items, phrases = layout[0], layout[1], layout[2]
    nearest, distances = np.full(len(weights), -1, np.int32), np.empty(len(weights), np.int32)
    in_text = np.zeros(len(weights), np.bool_)
    in_text[numbers] = True
    count = low = high = 0
    for anchor in range(len(numbers)):
        at = places[anchor]
        while places[low] < at - _REACH:
            low += 1
        while high < len(numbers) and places[high] <= at + _REACH:
            high += 1
        for other in range(low, high):
            there, word = places[other], numbers[other]
            distance = abs(there - at) + 3 * abs(items[there] - items[at]) + abs(phrases[there] - phrases[at])
            usable = clauses[there] == clauses[at] and _go_together(statuses[there], statuses[at])
            if usable and (nearest[word] < 0 or distance < distances[word]):
                nearest[word], distances[word] = there, distance
        for posting in range(posting_starts[numbers[anchor]], posting_starts[numbers[anchor] + 1]):
            matched = missing = worst = elsewhere = 0.0
            mask, status, usable = 0, 0, count < len(matches)
            for place in range(starts[posting], starts[posting + 1]):
                word = name_words[place]
                if nearest[word] < 0:
                    missing, worst = missing + weights[word], max(worst, weights[word])
                    usable = usable and missing <= spares[posting] and not essential[word]
                    elsewhere += weights[word] * in_text[word]
                else:
                    # A name is tried once, from the heaviest of its words that is there.
                    usable = usable and (mask != 0 or word == numbers[anchor])
                    mask |= 1 << (nearest[word] - at + _REACH)
                    matched, status = matched + weights[word], max(status, statuses[nearest[word]])
                if not usable:
                    break
            if not usable or (worst > 0 and status > _HISTORY):
                continue
            name = postings[posting]
            if worst > 0 and mask == 1 << _REACH and matched < _MIN_LONE_WEIGHT:
                continue
            first = at - _REACH
            while not mask & 1:
                mask, first = mask >> 1, first + 1
            last, gaps = first, 0
            while mask >> (last - first + 1):
                last += 1
                gaps += solid[last] and not mask >> (last - first) & 1
            row = matches[count]
            row[:] = 0
            row[NAME], row[FIRST], row[LAST], row[MASK], row[STATUS] = name, first, last, mask, status
            row[COVERAGE], row[MATCHED] = matched / totals[name] if worst else 1, matched
            row[MISSING], row[WORST_MISSING] = totals[name] - matched if worst else 0, worst
            row[WORDS], row[GAPS], row[KIND] = starts[posting + 1] - starts[posting], gaps, kinds[name]
            row[IN_TEXT] = (matched + elsewhere) / totals[name] if worst else 1
            row[ITEMS] = items[last] - items[first]
            row[PHRASES] = phrases[last] - phrases[first] - row[ITEMS]
            count += 1
        for other in range(low, high):
            nearest[numbers[other]] = -1
    return count


@inline_kernel
def _holds(outer: Array, inner: Array) -> bool:
    shift = int(inner[FIRST] - outer[FIRST])
    return shift >= 0 and inner[LAST] <= outer[LAST] and not (int(inner[MASK]) << shift) & ~int(outer[MASK])


@kernel
def _settle(matches: Array, order: Array, layout: Array, statuses: Array, solid: Array) -> None:
    """Give each match its fate, the best first. Whole and close matches claim their words.

    A match inside another is nested. One that is only stitched from the words of others, as "pulmonary
    hypertension" is from "hypertension, pulmonary embolism", is dropped.
    """
    owners, rivals = np.full(len(statuses), -1), np.zeros(len(statuses), np.int64)
    is_name = np.zeros(len(statuses), np.bool_)
    for row in matches:
        is_name[int(row[FIRST])] |= row[MASK] == 1 and row[MISSING] == 0
    for n in order:
        row = matches[n]
        first, mask = int(row[FIRST]), int(row[MASK])
        places = [first + step for step in range(int(row[LAST]) - first + 1) if mask >> step & 1]
        own, holds_all, shares_names, whole = 0, True, True, row[MISSING] == 0
        for at in places:
            own += owners[at] < 0
            if owners[at] >= 0 and not _holds(row, matches[owners[at]]):
                holds_all, shares_names = False, shares_names and is_name[at]
            row[RIVALS] = max(row[RIVALS], rivals[at])
        row[OWN], outer = own / len(places), owners[first]
        slack = _MAX_GAPS - (row[KIND] > _LAST_LEXICON_KIND) - row[PHRASES]
        close = whole and row[GAPS] + 2 * row[ITEMS] <= slack + (row[ITEMS] == 2 and not row[GAPS])
        if outer >= 0 and _holds(matches[outer], row):
            same = holds_all and row[MATCHED] >= matches[outer, MATCHED] and row[KIND] <= matches[outer, KIND]
            if whole and same and row[KIND] > _LAST_LEXICON_KIND:
                row[FATE], row[RIVALS], matches[outer, RIVALS] = PARTIAL, 1, 1
            elif whole:
                row[FATE], row[PARENT] = NESTED, matches[outer, NAME]
        elif close and holds_all and (own or not row[ITEMS]):
            row[FATE] = WHOLE
            for at in places:
                if owners[at] >= 0 and not (row[STATUS] == _UNCERTAIN and matches[owners[at], STATUS] == 0):
                    matches[owners[at], FATE], matches[owners[at], PARENT] = NESTED, row[NAME]
                owners[at] = n
        elif close and row[KIND] <= _LAST_LEXICON_KIND and (own or (shares_names and not row[ITEMS])):
            # It shares a word with another: "liver and bone metastases", "severe sepsis due to E. coli".
            row[FATE] = WHOLE
            for at in places:
                if owners[at] >= 0 and _holds(row, matches[owners[at]]) and not row[ITEMS]:
                    matches[owners[at], FATE], matches[owners[at], PARENT] = NESTED, row[NAME]
                owners[at] = n if owners[at] < 0 else owners[at]
        elif own and row[RIVALS] < _MAX_RIVALS:
            row[FATE] = PARTIAL
            for at in places:
                rivals[at] += owners[at] < 0
    for n in order:
        if matches[n, FATE] != DROPPED:
            _surround(matches[n], owners, layout, statuses, solid)


@inline_kernel
def _surround(row: Array, owners: Array, layout: Array, statuses: Array, solid: Array) -> None:
    """Find the words that may add detail: the rest of its phrases, and nearby ones that name nothing else."""
    clauses, phrases = layout[0], layout[2]
    for step in (-1, 1):
        edge = int(row[FIRST] if step < 0 else row[LAST])
        settled = at = edge
        while 0 <= at + step < len(owners) and abs(at + step - edge) <= _REACH:
            there = at + step
            if clauses[there] != clauses[edge] or not _go_together(statuses[there], statuses[edge]):
                break
            if phrases[there] != phrases[at]:
                settled = at
            if owners[there] >= 0 and owners[there] != owners[edge]:
                # What follows another name describes that one.
                at = at if phrases[there] == phrases[edge] else settled if step > 0 else -1
                break
            at = there
        if at < 0:
            at = edge
            while phrases[at - 1] == phrases[edge]:
                at -= 1
        row[LOW if step < 0 else HIGH] = at
        row[NEIGHBOURS] += at != edge and phrases[edge + step] == phrases[edge] and solid[edge + step]
