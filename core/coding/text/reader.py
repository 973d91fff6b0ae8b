"""Reads one text: which codes it names, with what status, where, and how surely."""

import lzma
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.coding.chart import Section
from core.coding.text import matching
from core.coding.text.circumstances import Circumstances
from core.coding.text.context import Scan
from core.coding.text.detail import CodeTree
from core.coding.text.lexicon import data_files
from core.coding.text.matching import NESTED, PARTIAL, SIDES, WHOLE, NameIndex
from core.coding.text.mention import MAX_PLACES, MAX_QUOTE, Mention
from core.coding.text.names import Kind, Name, lexicon_names, official_names, stated_words
from core.coding.text.sections import Role
from core.coding.text.sequelae import with_sequelae
from core.coding.text.status import Status
from core.coding.text.words import PAIR, Slot, concepts
from core.icd.catalogue import Catalogue, lineage, published
from core.icd.codes import CM
from core.icd.release import within
from core.ml.trees import Forest

_OF_NAME, _OF_COUNTS = ("in_lexicon", "chapter"), ("times_named", "named_in_category")
_OF_WORDING = ("title_coverage", "title_unspecified", "title_other", "stem_only")
FEATURES = (*matching.FEATURES, "detail_gain", *_OF_NAME, *_OF_COUNTS, *_OF_WORDING)
_GAIN, _TIMES, _WORDING = map(FEATURES.index, ("detail_gain", "times_named", "title_coverage"))
_SHAPE = np.array([FEATURES.index(name) for name in ("kind", "gaps", "words")])
_CHAPTERS = {"R": 1, "Z": 2, "S": 3, "T": 3, "V": 4, "W": 4, "X": 4, "Y": 4, "O": 5, "P": 5, "Q": 6, "C": 7}
_STATUSES, _NEED_CONTEXT = list(Status), (Kind.PAST, Kind.MEDICATION)
# An enum's members are slow to look up in a loop.
_LEXICON, _PAST, _ALLERGIES, _DIAGNOSIS = Kind.LEXICON, Kind.PAST, Role.ALLERGIES, Role.DIAGNOSIS
_NO_SIDE: list[frozenset[str]] = [frozenset()]
_BOTH_SIDES = [frozenset([side]) for side in reversed(SIDES)]
_ONE_SIDE = (*SIDES[:2], *concepts("one"))
_CACHED = 50_000
_ALLERGY = "allerg"
_ALLERGY_CODES = ("Z88", "Z910")
_LONG_TERM_DRUGS = "Z79"
_EXACT: dict[str, float] = {
    "coverage": 1.0,
    "matched_weight": 15,
    "words": 2,
    "own_share": 1,
    "coverage_in_text": 1,
    "in_lexicon": 1,
    "title_coverage": 1,
}
_MIN_LOG_ODDS, _SURE = -3.0, -0.2
_TAKES = re.compile(
    r"\b(?:on|takes?|taking|continues?d?|resumed?|home|long.term|chronic|maintained|uses)\b", re.I
)
_STOPPED = re.compile(r"\b(?:stop\w*|discontinu\w+|held|hold\w*|off|allerg\w+)\b", re.I)


class Draft(NamedTuple):
    """Mentions that have no log odds yet, and a row of `FEATURES` for each."""

    mentions: list[Mention]
    features: NDArray[np.float64]


@cache
def shipped_index() -> NameIndex:
    return NameIndex(chain(lexicon_names(), official_names()))


@cache
def shipped_trees() -> bytes:
    (packed,) = data_files("match-trees.txt.xz").values()
    return packed


@cache
def _shipped_tree() -> CodeTree:
    return CodeTree(published(CM), shipped_index().weights)


@lru_cache(maxsize=2)
def _name_features(index: NameIndex) -> NDArray[np.float32]:
    """For each name: whether the lexicon has its kind of code, and its chapter."""
    common = {code[:4] for name in index.names if name.kind == Kind.LEXICON for code in name.codes}
    codes = [name.codes[0] if name.codes else " " for name in index.names]
    return np.array([(code[:4] in common, _CHAPTERS.get(code[0], 0)) for code in codes], np.float32)


class Matcher:
    """`names` add to those that ship. `catalogue` is ICD-10-CM, with any releases that a user has loaded."""

    def __init__(self, catalogue: Catalogue, names: Sequence[Name] = ()) -> None:
        self._catalogue = catalogue
        self.index = NameIndex(chain(lexicon_names(), official_names(), names)) if names else shipped_index()
        self.tree = CodeTree(catalogue, self.index.weights) if catalogue.releases else _shipped_tree()
        self._name_features = _name_features(self.index)
        self._asks_for = lru_cache(_CACHED)(self._is_asked_for)
        self._titles = lru_cache(_CACHED)(self._title_of)

    def draft(self, text: str, scan: Scan, screen: Forest | None = None) -> Draft:
        """A `screen` drops hopeless partial matches at once, since finding a code's detail takes longest."""
        slots, span, names = scan.terms.slots, scan.terms.span, self.index.names
        roles = scan.roles
        for at in range(len(slots)) if _ALLERGIES in roles else ():
            if roles[at] == _ALLERGIES:
                slots[at] += (_ALLERGY,)
        around, matches = Circumstances(text, scan), self.index.match(scan)
        features = np.zeros((len(matches), len(FEATURES)))
        features[:, :_GAIN] = matches[:, matching.COVERAGE :]
        features[:, _GAIN + 1 : _TIMES] = self._name_features[matches[:, matching.NAME].astype(np.int64)]
        features[:, [_TIMES, _WORDING]] = 1
        if screen:
            hopeful = (matches[:, matching.FATE] != PARTIAL) | (screen.raw(features) >= _MIN_LOG_ODDS)
            matches, features = matches[hopeful], features[hopeful]
        found: dict[tuple[str, int, bool], Mention] = {}
        rows, gains, wordings = [], [], []
        for row, match in enumerate(matches[:, : matching.COVERAGE].astype(np.int64).tolist()):
            number, first, last, _, status, fate, parent, low, high = match
            name, role = names[number], roles[first]
            if name.kind in _NEED_CONTEXT and not _applies(name, status, role, around.sentence(first)):
                continue
            status = Status.PRESENT if name.kind == _PAST else around.status(name, status, first)
            for code, gain, used in self._codes(name, slots, first, last, low, high, around):
                if role == _ALLERGIES and not code.startswith(_ALLERGY_CODES):
                    continue
                if code.startswith(_LONG_TERM_DRUGS) and around.is_short_course(last):
                    continue
                nested = fate == NESTED and not self._asks_for(parent, code)
                whole = fate == WHOLE or (fate == NESTED and not nested)
                start = span(min(used))[0]
                end = min(span(max(used))[1], start + MAX_QUOTE)
                if not (mention := found.get((code, status, nested))):
                    mention = found[code, status, nested] = Mention(
                        code, _STATUSES[status], 0, False, nested, whole, 0, []
                    )
                    rows.append(row)
                    gains.append(gain)
                    words = slots[min(used) : max(used) + 1]
                    stem_only = first == last and _shares_only_a_stem(text[start:end], name.text)
                    wordings.append((*self._beside_title(code, words), stem_only))
                _add_place(mention, (start, end, text[start:end]), whole, role == _DIAGNOSIS)
        features = features[rows]
        features[:, _GAIN], features[:, _WORDING:] = gains, np.reshape(wordings, (-1, len(_OF_WORDING)))
        return _with_counts(Draft(list(found.values()), features), around.measured())

    def _codes(
        self, name: Name, slots: list[Slot], first: int, last: int, low: int, high: int, around: Circumstances
    ) -> Iterator[tuple[str, float, list[int]]]:
        """Each complete code, its gain from detail, and the words that its quote should reach."""
        context = frozenset(chain.from_iterable(slots[low : high + 1]))
        choices: Sequence[frozenset[str]] = _NO_SIDE
        if PAIR in context and _is_of_a_pair(name, slots, first, last):
            choices, context = _BOTH_SIDES, context.difference(SIDES)
        elif not context.isdisjoint(SIDES):
            sides = [at for at in range(low, high + 1) if slots[at][0] in SIDES]
            nearest = min(sides, key=lambda at: max(first - at, at - last + 0.5))
            side = slots[nearest][0]
            paired = any(abs(at - nearest) == 1 and slots[at][0] != side for at in sides)
            choices = _BOTH_SIDES if paired or side == SIDES[2] else [frozenset([side])]
            context = context.difference(SIDES)
        elif name.kind == _PAST and (only := around.only_side(first)):
            choices = [frozenset([only])]
        for listed in name.codes:
            for chosen in choices:
                code, gain = self.tree.complete(listed, context | chosen)
                sided, for_both = bool(chosen) and self.tree.side_of(code) in chosen, SIDES[2] in chosen
                # Where the code set has no code for both sides, each side gets its own.
                if for_both and not sided:
                    continue
                used = [first, last]
                if gain > 0:
                    detail = self.tree.telling_words(listed, code)
                    used += [at for at in range(low, high + 1) if not detail.isdisjoint(slots[at])]
                if code[0] in "MSTVWXY" and self.tree.with_encounter(code, "") != code:
                    code = self.tree.with_encounter(code, around.encounter(first))
                yield code, gain, used
                if for_both or not sided:
                    break

    def _title_of(self, code: str) -> tuple[frozenset[str], int, bool]:
        title = self._catalogue.titles.get(code, "").lower()
        return frozenset(concepts(stated_words(title))), title.count("unspecified"), "other" in title

    def _beside_title(self, code: str, words: Sequence[Slot]) -> tuple[float, int, bool]:
        """The share of the code's title that the words state, and how vague that title is."""
        title, unspecified, other = self._titles(code)
        return len(title.intersection(chain.from_iterable(words))) / max(len(title), 1), unspecified, other

    def _is_asked_for(self, number: int, code: str) -> bool:
        """Whether the longer name's code is to be recorded with this one, by a note in the code set."""
        outer = self.index.names[number]
        leaves = (self.tree.complete(listed, frozenset()).code for listed in outer.codes)
        notes = (
            n for leaf in leaves for each in lineage(leaf) for n in self._catalogue.instructions.get(each, ())
        )
        asked = any(within(code, span) for note in notes for span in note.spans)
        return asked and all(code[:3] != listed[:3] for listed in outer.codes)


def _shares_only_a_stem(written: str, name: str) -> bool:
    """An adjective, such as "ischemic", often only describes something else."""
    word = written.lower().removesuffix("s")
    return len(word) > 4 and word[:4] in name and word not in name


def _is_of_a_pair(name: Name, slots: Sequence[Slot], first: int, last: int) -> bool:
    """Whether one of the name's words is a plural such as "knees", and nothing singles out one side."""
    if not {slot[0] for slot in slots[max(first - 1, 0) : last + 1]}.isdisjoint(_ONE_SIDE):
        return False
    return any(
        PAIR in slot and not set(slot).isdisjoint(concepts(name.text)) for slot in slots[first : last + 1]
    )


def _applies(name: Name, status: int, role: int, sentence: tuple[str, str]) -> bool:
    before, after = sentence
    if name.kind == Kind.PAST:
        is_current = before.lower().endswith((" on ", "undergoing ", "for "))
        return status in (Status.HISTORY, Status.PAST) and not is_current
    listed = role == Role.MEDICATIONS or _TAKES.search(before)
    return bool(listed) and not _STOPPED.search(before + after.partition(",")[0])


def _add_place(mention: Mention, place: tuple[int, int, str], whole: bool, stated: bool) -> None:
    if mention.places and (
        (mention.whole and not whole)
        or any(place[0] <= end + 1 and start <= place[1] + 1 for start, end, _ in mention.places)
    ):
        return
    mention.times += 1
    mention.places.insert(0 if stated and not mention.stated else MAX_PLACES, place)
    del mention.places[MAX_PLACES:]
    mention.stated |= stated


def _with_counts(draft: Draft, measured: list[tuple[str, int, int, str]]) -> Draft:
    mentions, features = draft
    for code, start, end, text in measured:
        mentions.append(Mention(code, Status.PRESENT, 0.0, False, False, True, 1, [(start, end, text)]))
        features = np.vstack([features, [_EXACT.get(name, 0) for name in FEATURES]])
    categories = Counter([each.code[:3] for each in mentions if each.whole])
    features[:, _TIMES] = [each.times for each in mentions]
    features[:, _TIMES + 1] = [categories.get(each.code[:3], 0) - each.whole for each in mentions]
    # A nested match that stands is as good as one on its own.
    own = FEATURES.index("own_share")
    shares = zip(features[:, own].tolist(), mentions, strict=True)
    features[:, own] = [share or each.whole for share, each in shares]
    return Draft(mentions, features)


class Reader:
    """`trees` weigh each match; they are LightGBM's text, compressed."""

    def __init__(self, matcher: Matcher, trees: bytes) -> None:
        self.matcher, self._forest = matcher, Forest(lzma.decompress(trees))

    def read(self, text: str, sections: Sequence[Section] = ()) -> tuple[list[Mention], Scan]:
        scan = Scan(text, sections)
        mentions, features = self.matcher.draft(text, scan, self._forest)
        raw = self._forest.raw(features).tolist()
        for mention, log_odds, (kind, gaps, words) in zip(
            mentions, raw, features[:, _SHAPE].tolist(), strict=True
        ):
            # Case reports leave statuses and long-term drugs uncoded, and word injuries in their own way.
            sure = gaps <= 1 and (kind in _NEED_CONTEXT or (kind == _LEXICON and words > 1))
            mention.log_odds = round(max(log_odds, _SURE) if sure and mention.whole else log_odds, 3)
        kept = [mention for mention in mentions if mention.log_odds >= _MIN_LOG_ODDS or mention.nested]
        wholes = [mention for mention in kept if mention.whole]
        standing = [mention for mention in kept if mention.whole or not _is_outdone(mention, wholes)]
        return with_sequelae(standing, text), scan


def _is_outdone(partial: Mention, wholes: Sequence[Mention]) -> bool:
    """Whether a whole match already gives those words a code of the same category."""
    start, end, _ = partial.places[0]
    kin = (each for each in wholes if each.code[:3] == partial.code[:3])
    return not partial.nested and any(
        start < last and first < end for each in kin for first, last, _ in each.places
    )
