"""From the code that a name gives to the complete one: its type, site, stage, side and seventh character."""

import re
from collections.abc import Mapping
from functools import lru_cache
from operator import ne
from typing import NamedTuple

from core.coding.text.matching import SIDES
from core.coding.text.names import alternatives, stated_words
from core.coding.text.words import concepts
from core.icd.catalogue import Catalogue, lineage
from core.icd.codes import CATEGORY_LENGTH

# What the guidelines assume when a note is silent, and words that add nothing.
_ASSUMED = frozenset(
    concepts(
        "unilateral primary displaced closed female accidental unintentional uncomplicated adult site part "
        "type organism side stage complication eye ear limb joint region trimester disease condition form "
        "cause body level degree severity status fetus applicable encounter affecting location laterality "
        "nature phase"
    )
)
_VAGUE = re.compile(r"unspecified|uncomplicated|\bwithout\b|\bnot\b", re.I)
_OTHER = re.compile(r"\bother\b(?! and unspecified)", re.I)
_LIST = re.compile(r"\b(?:and|or)\b|,")
_WITH_ENCOUNTER = tuple("MSTVWXY")
# In these, the unspecified code is a condition of its own.
_UNRELATED_SIBLINGS = ("F41", "R50", "R57", "R73", "T14", "Z85", "Z80", "Z88")
_NONE: frozenset[str] = frozenset()
_MAX_ASSUMED = 3
_UNKNOWN_WEIGHT = 5.0
_CACHED = 50_000


class _Step(NamedTuple):
    """A child, the wordings that tell it from its siblings, and the cost of taking it without one."""

    code: str
    wordings: list[frozenset[str]]
    cost: float
    is_default: bool


class Detail(NamedTuple):
    """`gain` is the weight of the note's words that chose the code, less that of what had to be assumed."""

    code: str
    gain: float


class CodeTree:
    def __init__(self, catalogue: Catalogue, weights: Mapping[str, float]) -> None:
        self._catalogue, self._weights = catalogue, weights
        self._steps = lru_cache(_CACHED)(self._steps_from)
        self._words = lru_cache(_CACHED)(self._words_at)
        self._choices = lru_cache(_CACHED)(self._choices_at)
        self.says_more = lru_cache(_CACHED)(self._says_more)
        self.with_encounter = lru_cache(_CACHED)(self._with_encounter)
        self._first_words = lru_cache(_CACHED)(self._words_on_the_way)
        self._cached_fit = lru_cache(_CACHED)(self._fit)
        self.scope = lru_cache(_CACHED)(self._scope)
        self._twin_by_title = lru_cache(_CACHED)(self._twin_by_title_of)
        self.side_of = lru_cache(_CACHED)(self._side_of)
        self.telling_words = lru_cache(_CACHED)(self._telling_words)

    def complete(self, code: str, words: frozenset[str]) -> Detail:
        """The code that the words fit best, short of an encounter's character."""
        # Most words bear on no choice, and most names come with no detail: both are answered from the cache.
        first_words = words & self._first_words(code)
        if not first_words:
            return self._cached_fit(code, _NONE)
        found = self._cached_fit(code, first_words)
        return (
            found
            if found == self._cached_fit(code, _NONE) or first_words == words
            else self._fit(code, words)
        )

    def _words_on_the_way(self, code: str) -> frozenset[str]:
        """Those that could turn the search away from where it goes with no words at all."""
        words, waiting = set(SIDES), [code, self.scope(code)]
        for heading in waiting:
            words |= self._words(heading)
            waiting += [child for child, _ in self._choices(heading, _NONE)]
        return frozenset(words)

    def _fit(self, code: str, words: frozenset[str]) -> Detail:
        if side := min(words.intersection(SIDES), default=None):
            code = self._on_side(code, side)
        scope, own = self.scope(code), self._best(code, words)
        other = own if scope == code else self._best(scope, words)
        best = other if other.gain > max(own.gain, 0) + 0.2 else own
        return Detail(self._twin_by_title(best.code, side), best.gain) if side else best

    def _says_more(self, code: str, vague: str) -> bool:
        """Whether `vague` is the unspecified code of a heading, and `code` a specific one under it."""
        if code[:3] != vague[:3] or code[:3] in _UNRELATED_SIBLINGS:
            return False
        stem = (self._parent(vague) if takes_encounter(vague) else None) or vague
        if (side := self.side_of(stem)) and side == self.side_of(code):
            # "Left lung" says no more than "left upper lobe".
            above = self._parent(stem) or stem
            stem = above if self.telling_words(above, stem) == {side} and not code.startswith(above) else stem
        scope = self.scope(stem)
        return scope != stem and code.startswith(scope) and len(self.scope(code)) > len(scope)

    def _with_encounter(self, code: str, wanted: str) -> str:
        """With the first of the `wanted` seventh characters that it can take."""
        longer = (code.ljust(6, "X") + character for character in wanted + "A")
        return next((each for each in longer if each in self._catalogue.titles), code)

    def in_trimester(self, code: str, ordinal: str) -> str:
        titles = self._catalogue.titles
        wanted = titles.get(code, "").replace("unspecified trimester", f"{ordinal} trimester")
        return max((each for each in self._catalogue.under(code[:3]) if titles[each] == wanted), default=code)

    def _on_side(self, code: str, side: str) -> str:
        """Where the side is not the last character, as in L89.6x4: the same code on that side."""
        for heading in lineage(code)[1:]:
            steps = self._steps(self._parent(heading) or "")
            if any(step.code == heading and step.is_default for step in steps):
                twins = (step.code + code[len(heading) :] for step in steps if step.wordings[0] == {side})
                if (twin := next(twins, "")) in self._catalogue.titles and self.scope(code) == code:
                    return twin
        return code

    def _twin_by_title_of(self, code: str, side: str) -> str:
        """For codes like "Pain in unspecified foot", no default since its heading has the toes too."""
        titles = self._catalogue.titles
        title = titles.get(code, "")
        if "unspecified" not in title or not _concepts(title).isdisjoint(SIDES):
            return code
        wanted = _concepts(title) | {side}
        alike = (each for each in self._catalogue.under(code[:3]) if len(each) == len(code))
        near = (each for each in alike if sum(map(ne, each, code)) == 1)
        return next((each for each in near if _concepts(titles[each]) == wanted), code)

    def _telling_words(self, named: str, code: str) -> frozenset[str]:
        """The words that lead from the named code to this one."""
        path = [each for each in lineage(code) if not named.startswith(each)]
        steps = (step for each in path for step in self._steps(self._parent(each) or "") if step.code == each)
        return frozenset().union(*(step.wordings[0] for step in steps))

    def _side_of(self, code: str) -> str | None:
        sides = self.telling_words(code[:3], code).intersection(SIDES)
        return min(sides) if len(sides) == 1 else None

    def _parent(self, code: str) -> str | None:
        while len(code := code[:-1]) >= CATEGORY_LENGTH:
            if code in self._catalogue.titles:
                return code
        return None

    def _scope(self, code: str) -> str:
        """The widest heading for which this is the code to use when nothing more is said."""
        parent = self._parent(code)
        if parent and takes_encounter(code):
            return self.scope(parent)
        if parent and any(step.code == code and step.is_default for step in self._steps(parent)):
            return self.scope(parent)
        return code

    def _steps_from(self, heading: str) -> list[_Step]:
        titles = self._catalogue.titles
        under = self._catalogue.under(heading) if heading else []
        if all(map(takes_encounter, under[1:])):
            return []
        children: list[str] = []
        for code in under:
            # They are sorted, so a child's own codes follow it.
            if not (code == heading or (children and code.startswith(children[-1])) or takes_encounter(code)):
                children.append(code)
        texts = [stated_words(titles[child]) for child in children]
        worded = [_concepts(text) for text in texts]
        given = set(frozenset.intersection(*worded)) if len(worded) > 1 else set()
        given.update(*(_given_by(titles[each]) for each in lineage(heading) if each in titles))
        steps = []
        for child, text, words in zip(children, texts, worded, strict=True):
            own = words - given - _ASSUMED
            listed = len(own) > 1 and ("or " in text or "and " in text)
            parts = (own & _concepts(each) for each in alternatives(text)) if listed else ()
            other, vague = _OTHER.search(text), _VAGUE.search(titles[child])
            cost = 0.01 * len(words - given) + 0.05 * (not vague) + 0.1 * bool(other)
            if own:
                cost += (1.5 if "unspecified" in text else 4) + 0.1 * self._weight(own) + bool(other)
            is_default = not own and not other and (bool(vague) or child[-1] in "09")
            steps.append(_Step(child, [own, *filter(None, parts)], cost, is_default))
        return steps

    def _weight(self, words: frozenset[str]) -> float:
        return sum(
            1.0 if word in SIDES else self._weights.get(word, _UNKNOWN_WEIGHT) for word in sorted(words)
        )

    def _words_at(self, code: str) -> frozenset[str]:
        return frozenset().union(*(step.wordings[0] for step in self._steps(code)))

    def _choices_at(self, code: str, words: frozenset[str]) -> list[Detail]:
        """The children that the words state, and those that assume least."""
        choices = []
        for step in self._steps(code):
            stated = [self._weight(each) for each in step.wordings if each and each <= words]
            choices.append(Detail(step.code, max(stated) - step.cost / 100 if stated else -step.cost))
        unstated = sorted((each for each in choices if each.gain <= 0), key=lambda each: -each.gain)
        close = [each for each in unstated[:_MAX_ASSUMED] if each.gain > unstated[0].gain - 1]
        return [each for each in choices if each.gain > 0] + close

    def _best(self, code: str, words: frozenset[str]) -> Detail:
        best = None
        for child, gain in self._choices(code, words & self._words(code)):
            below = self._best(child, words)
            if best is None or below.gain + gain > best.gain:
                best = Detail(below.code, below.gain + gain)
        return best or Detail(code, 0.0)


@lru_cache(_CACHED)
def _concepts(text: str) -> frozenset[str]:
    return frozenset(concepts(text))


@lru_cache(_CACHED)
def _given_by(title: str) -> frozenset[str]:
    """What a heading's title says of every code under it."""
    text = stated_words(title)
    return _NONE if _LIST.search(text) else _concepts(text).difference(SIDES)


def takes_encounter(code: str) -> bool:
    """Whether its seventh character says which encounter this is."""
    return len(code) == 7 and code[6].isalpha() and code.startswith(_WITH_ENCOUNTER)
