"""Splits a text into terms: words, phrases and marks, each with the concepts that it stands for.

A concept is a stem, after synonyms and abbreviations. Notes and the names of codes both come through here.
"""

import re
from bisect import bisect_right
from functools import cache
from itertools import accumulate, chain, compress
from operator import contains
from unicodedata import normalize

import msgspec

from core.coding.stemming import stem
from core.coding.text.lexicon import entries

_LETTERS = r"[^\W\d_]{1,40}"
_PREFIXES = "|".join(
    rf"(?<=\b{each}-)" for each in ("pre", "post", "intra", "anti", "sub", "hyper", "hypo", "peri")
)
_WORD = (
    rf"(?:[Nn][Oo][Nn][- ])?{_LETTERS}(?:-(?i:{_PREFIXES}){_LETTERS}|['\u2019][sStT]\b|)"
    r"|\d{1,40}(?:\.\d{1,9})?"
)
_DATED = r"[Ii]n\ (?:[A-Z][a-z]{2,8}\ (?:of\ )?)?(?:19|20)\d\d\b"
_NO = r"(?:no|none|nil|neg|negative|denies|denied|absent|never|n)"
_YES_UNTICKED = r"(?:\[\ ?\]|\u2610)\ ?yes"
_MARKS = (
    # "Ascites: No", "Diabetes [ ] yes [x] no", "fever (-),"
    rf"(?i:(?:[:\t?=]|(?<=\ )[-\u2013\u2014]|(?:{_YES_UNTICKED}\ {{0,9}})?(?:\[x\]|[\u2611\u2612]))"
    rf"[ \t]{{0,9}}{_NO}(?:\ (?:identified|seen|noted|present|reported|detected|evident|found))?|\(-\))"
    rf"(?=\ {{0,9}}(?:[,.;\t\r\n]|$|(?i:{_YES_UNTICKED})))",
    r"\[[ _]?\]|\([- ]\)|[\u2610\u25a1]|(?<=[,:;]\ )-(?=[A-Za-z])",
    r"[\[(][xX+\u2713][\])]|[\u2611\u2612\u2713\u2714]",
    r"\?",
    r":(?!\d)|(?<=\ )[\u2013\u2014](?=\ )|(?<=\ )-\ ",
    r"\r\n?|\n",
    # Not the dot of "E. coli" or "b.i.d.", nor of a title.
    r"[;!\u2022#|]|(?<!\bDr)(?<!\bM[rs])(?<!\bMrs)(?:(?<!\b[A-Za-z])\.|\.(?!\ ?[a-z]))",
)
# What `_KIND_OF_MARK` tells apart by their text, `_MARKS` finds by their surroundings.
# A token takes the space before it, which halves the places where the pattern is tried.
_TOKEN = re.compile(rf"(\ ?(?:{_DATED}|{_WORD}|,|{'|'.join(_MARKS)}|[()/&+]))")
_KIND_OF_MARK = re.compile(
    r"(?P<dated>[Ii]n\ .*\d)|(?P<answer_no>(?=\W).*[^\W\d_])"
    r"|(?P<empty_box>\[[ _]?\]|\([- ]\)|[-\u2610\u25a1])"
    r"|(?P<ticked_box>[\[(].[\])]|[\u2611\u2612\u2713\u2714])|(?P<question>\?)|(?P<colon>[:\u2013\u2014]|-\ )"
    r"|(?P<newline>[\r\n]+)|(?P<stop>[;!\u2022#|.])"
)
_NAME_TOKEN = re.compile(_WORD)
_ANY_TOKEN = re.compile(rf"{_WORD}|\S")
_PLURALS = (("ies", "y"), ("oses", "osis"), ("sses", "ss"), ("otic", "osis"), ("itic", "itis"))
_SPEAKING_CUES = ("screened", "prevented", "short_history", "past")
_CACHED_WORDS = 200_000
_PAIRS = re.compile(
    r"(?:eye|ear|shoulder|arm|forearm|elbow|wrist|hand|hip|thigh|knee|leg|ankle|heel|lung|breast|kidney)s"
    r"|feet|calves|ovaries",
    re.I,
)
PAIR = "+pair"
"""Ends the slot of a plural that means both sides."""

Slot = tuple[str, ...]
"""One word's concept, then any broader ones."""


class Meaning(msgspec.Struct, frozen=True, gc=False):
    """`kind` is that of a cue or mark, and empty for a word."""

    kind: str
    slots: tuple[Slot, ...] = ()


_NOTHING = Meaning("")
_NO_PHRASES: dict[str, list[tuple[list[str], Meaning]]] = {}


class _Token(msgspec.Struct, gc=False):
    """By the next key, `phrases` has the keys that may follow, longest first, and what all then mean."""

    key: str
    meaning: Meaning
    phrases: dict[str, list[tuple[list[str], Meaning]]]


def _key(word: str) -> str:
    """Lower case, singular and in American spelling."""
    key = word.lower().replace("\u2019", "'").removesuffix("'s").replace("-", "").replace(" ", "")
    if not key.isascii():
        key = normalize("NFKD", key).encode("ascii", "ignore").decode() or key
    if len(key) > 5:
        key = key.replace("ae", "e").replace("oe", "e").replace("our", "or")
        for ending, singular in _PLURALS if key[-1] in "sc" else ():
            if key.endswith(ending):
                return key.removesuffix(ending) + singular
    return key[:-1] if len(key) > 3 and key[-1] == "s" and key[-2] not in "siu" else key


def _concept(key: str) -> str:
    return "" if key == "a" else stem(key)


class _Table(dict[str, _Token]):
    """Index it by a token as written."""

    def __init__(self) -> None:
        self._exact: dict[str, Meaning] = {}
        self._phrases: dict[str, dict[tuple[str, ...], Meaning]] = {}
        self.broader: dict[str, list[str]] = {}

    def add(self, phrase: str, meaning: Meaning) -> None:
        if phrase != phrase.lower():
            self._exact[phrase] = self._exact[phrase + "s"] = meaning
        elif len(phrase) == 4 and phrase.isalpha() and _key(phrase) != phrase:
            # No plural: "mets" is not "met".
            self._exact |= dict.fromkeys((phrase, phrase.upper(), phrase.title()), meaning)
        else:
            first, *rest = map(_key, _ANY_TOKEN.findall(phrase))
            self._phrases.setdefault(first, {})[tuple(rest)] = meaning
            if not rest:
                self._exact.setdefault(phrase.upper() + "s", meaning)

    def meaning(self, concepts: list[str], kind: str = "") -> Meaning:
        return Meaning(kind, tuple([(each, *self.broader.get(each, ())) for each in concepts if each]))

    def __missing__(self, written: str) -> _Token:
        if len(self) >= _CACHED_WORDS:
            self.clear()
        token = self[written] = self._token(written.removeprefix(" "))
        return token

    def _token(self, word: str) -> _Token:
        if not word.isalpha() and (mark := _KIND_OF_MARK.fullmatch(word)) and mark.lastgroup:
            return _Token("." if word == "." else mark.lastgroup, Meaning(mark.lastgroup), _NO_PHRASES)
        key = _key(word)
        phrases = self._phrases.get(key, {})
        meaning = self._exact.get(word) or phrases.get(()) or self.meaning([_concept(key)])
        if _PAIRS.fullmatch(word):
            meaning = Meaning(meaning.kind, tuple([(*slot, PAIR) for slot in meaning.slots]))
        if not phrases:
            return _Token(key, meaning, _NO_PHRASES)
        token = _Token(key, meaning, {})
        for rest in sorted(filter(None, phrases), key=len, reverse=True):
            token.phrases.setdefault(rest[0], []).append((list(rest), phrases[rest]))
        return token


def _add_synonyms(table: _Table) -> None:
    for used, others in entries("synonyms.txt"):
        meaning = table.meaning([_concept(_key(word)) for word in used.split()])
        for other in others:
            table.add(other, meaning)


@cache
def _name_table() -> _Table:
    table = _Table()
    _add_synonyms(table)
    return table


@cache
def _text_table() -> _Table:
    table = _Table()
    for broader, narrower in entries("broader.txt"):
        for word in narrower:
            (concept,) = concepts(word)
            table.broader.setdefault(concept, []).extend(concepts(broader))
    _add_synonyms(table)
    for words, shorthands in entries("abbreviations.txt"):
        for shorthand in shorthands:
            table.add(shorthand, table.meaning(concepts(words)))
    for kind, phrases in entries("cues.txt"):
        for phrase in phrases:
            # These words are also part of names, such as "screening colonoscopy" and "former smoker".
            speaks = kind in _SPEAKING_CUES and phrase.isalpha()
            table.add(phrase, table.meaning(concepts(phrase) if speaks else [], kind))
    return table


def _meanings(tokens: list[_Token]) -> tuple[list[Meaning], dict[int, int]]:
    """A phrase's meaning goes to its last token, and the mapping gives that one's first."""
    keys, meanings = [each.key for each in tokens], [each.meaning for each in tokens]
    phrases = [each.phrases for each in tokens]
    firsts, taken = {}, -1
    for first in compress(range(len(keys)), map(contains, phrases, keys[1:])):
        for rest, whole in phrases[first][keys[first + 1]] if first > taken else ():
            if keys[first + 1 : first + 1 + len(rest)] == rest:
                taken = first + len(rest)
                meanings[first : taken + 1] = [*[_NOTHING] * len(rest), whole]
                firsts[taken] = first
                break
    return meanings, firsts


def concepts(name: str) -> list[str]:
    """Of a code's name, in order. Cues and abbreviations mean nothing there."""
    meanings, _ = _meanings(list(map(_name_table().__getitem__, _NAME_TOKEN.findall(name))))
    return [slot[0] for meaning in meanings for slot in meaning.slots]


class Terms:
    """A note's words, as `slots`, and its cues and marks. Fillers are in neither."""

    def __init__(self, text: str) -> None:
        parts = _TOKEN.split(text)
        self._text, self._offsets = text, list(accumulate(map(len, parts)))
        self._meanings, self._firsts = _meanings(list(map(_text_table().__getitem__, parts[1::2])))
        of_tokens = [each.slots for each in self._meanings]
        self.slots: list[Slot] = list(chain.from_iterable(of_tokens))
        self._positions = list(accumulate(map(len, of_tokens), initial=0))

    def cues(self) -> list[tuple[str, int, int]]:
        """Each one's kind, its token, and the number of words before it."""
        positions = self._positions
        return [(each.kind, n, positions[n]) for n, each in enumerate(self._meanings) if each.kind]

    def meaning(self, token: int) -> Meaning:
        return self._meanings[token] if token >= 0 else _NOTHING

    def token_span(self, token: int) -> tuple[int, int]:
        start = self._offsets[2 * self._firsts.get(token, token)]
        return start + (self._text[start] == " "), self._offsets[2 * token + 1]

    def span(self, word: int) -> tuple[int, int]:
        """The words that an abbreviation stands for all have its span."""
        return self.token_span(bisect_right(self._positions, word) - 1)
