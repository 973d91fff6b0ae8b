"""Which words a cue governs, such as "no", "possible" or "mother". The cues are in data/cues.txt.

The approach is that of NegEx and ConText (Chapman and others). A long cue reaches to the end of the sentence
or a new thought, and a short one to the end of its list item.
"""

import re
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from core.coding.text.status import Status

_PRESENT, _ABSENT = Status.PRESENT, Status.ABSENT
_LONG = {
    "denial": _ABSENT,
    "condition": Status.CONDITIONAL,
    "screening": Status.SCREENED,
    "history": Status.HISTORY,
    "family": Status.FAMILY,
}
_SHORT = {
    "short_denial": _ABSENT,
    "either_denial": _ABSENT,
    "untaken": _ABSENT,
    "empty_box": _ABSENT,
    "doubt": Status.UNCERTAIN,
    "short_condition": Status.CONDITIONAL,
    "short_history": Status.HISTORY,
    "past": Status.PAST,
    "resolution": Status.RESOLVED,
}
_BACK_OVER_ITEM = {
    "denied": _ABSENT,
    "answer_no": _ABSENT,
    "doubted": Status.UNCERTAIN,
    "dated": Status.HISTORY,
    "long_ago": Status.PAST,
    "resolved": Status.RESOLVED,
}
_BACK_OVER_PHRASE = {"test_negative": _ABSENT, "prevented": Status.CONDITIONAL, "screened": Status.SCREENED}
ENDINGS = frozenset(("stop", *_BACK_OVER_ITEM, *_BACK_OVER_PHRASE))
_AT_LEAST = [bytes(max(byte, status) for byte in range(256)) for status in Status]
_LIST_WORDS = ("comma", "and", "or")
_PRONOUN_REACH = 12

_ENDS_HERE = re.compile(r"[ \t]*(?:[,.;:)\r\n]|$|x ?\d|(?:on|by|in|at|after|with|and|but|during)\b)", re.I)
_ENDS_ITEM = re.compile(r" {0,9}(?:[,.;\t\r\n]|$)")
_OR_AHEAD = re.compile(r"[^.;:\n]{0,200}?\bn?or\b", re.I)
_STATES = re.compile(
    r"\s*(?:with|only|an?|the|has|had|have|is|was|are|were|on|continues?|needs?|will)\b", re.I
)
_DESCRIBES = re.compile(
    r"\s*(?:mild|moderate|severe|small|large|stable|some|slight|minimal|trace|persistent|positive|chronic|known|"
    r"\d|\w+ (?:is |was )?(?:present|positive|persists|noted)\b)",
    re.I,
)
_INSTRUCTS = re.compile(
    r"\w+(?<!s)\b(?! visit| of| from)[^.;\n]{0,60}?"
    r"\b(?:for(?! (?:a )?(?:follow|f/u|re-?check))|should|when|with)\b",
    re.I,
)
_IT_WAS = re.compile(r"\b(?:it|this|that|which) (?:was|is|has been) (?P<adverb>\w+ )?$", re.I)
_PLURAL_VERB = re.compile(r"\b(?:are|were|have been)\b", re.I)
_REPORTS = re.compile(
    r"\s*(?:(?:also|has|had)\s+)?(?:report|stat(?:e|ing)|say|said|not(?:e|ic)|br(?:ing|ought)|call|think|feel|"
    r"describ|found|tell|told|denie|gave|give|ask|agree|request|"
    r"(?:is |was |are )?(?:concerned|worried|present|here|at (?:the )?bedside)|has no concern)",
    re.I,
)
_ACCOMPANIES = re.compile(r"\b(?:per|by|with|to|from|of)\s+(?:(?:his|her|the|their)\s+)?$", re.I)
_HAD_BY = re.compile(r"(?:\bin\s|[:(-])\s*(?:(?:his|her|an?|the|both|one|two|[mp]aternal)\s+){0,2}$", re.I)


class Cues:
    """Give it a text's cues in order, with `at` set to the number of words before each.

    A cue that reaches back changes `statuses`. One that reaches on sets `long` or `short`, for the caller to
    give to the words that follow.
    """

    def __init__(self, text: str, statuses: bytearray) -> None:
        self._text, self.statuses = text, statuses
        self.long = self.short = _PRESENT
        self._short_kind, self.sentence_offset = "", 0
        # Positions among the words: the next one, the last cue's, and where each kind of stretch began.
        self.at = self._cue_at = self.sentence_start = 0
        self._clauses, self._commas, self._items, self._phrases = [0], [0], [0], [0]

    def layout(self) -> NDArray[np.int64]:
        """Three rows that number each word's clause, item and phrase. Commas and "and" part the items of a
        clause, and "with" or "for" the phrases of an item."""
        stretches, size = (self._clauses, self._items, self._phrases), len(self.statuses) + 1
        return np.array([np.bincount(starts, minlength=size) for starts in stretches]).cumsum(axis=1)

    @property
    def _after_cue(self) -> bool:
        """A cue that has governed nothing yet reaches past the next break: "not due to", "denies:"."""
        return self._cue_at == self.at

    def read_break(self, kind: str) -> bool:
        """Says whether it was one of the many that only part phrases or items, and need no offsets."""
        if kind == "preposition":
            self._phrases.append(self.at)
            if self._short_kind == "untaken":
                self.short = _PRESENT
        elif kind in _LIST_WORDS and not (self.long or self.short):
            self.new_item(kind == "comma")
        else:
            return False
        return True

    def read(self, kind: str, start: int, end: int) -> None:
        """A cue or mark that no other method takes. `start` and `end` are offsets in the text."""
        if kind == "link":
            if not self._after_cue and self.short != Status.UNCERTAIN:
                self.short = _PRESENT
            self._phrases.append(self.at)
        elif kind in _LIST_WORDS:
            self._next_item(kind, start, end)
        elif kind == "stop":
            self.new_sentence(end)
        elif kind in ("relative", "companion"):
            self._relative(kind, start, end)
        elif kind == "instruction":
            if _INSTRUCTS.match(self._text, start):
                self.govern("condition", start, end)
        elif kind == "risk":
            # "The risks, including bleeding" against "a fall risk".
            self.govern("condition" if self._text[end - 1] in "sS" else "prevented", start, end)
        elif kind == "ticked_box":
            self._new_clause()
        elif kind == "question" and self._text[end : end + 1].isalpha():
            self.govern("doubt", start, end)
        elif kind == "empty_box" and self._text[start] == "(" and _ENDS_ITEM.match(self._text, end):
            self.govern("answer_no", start, end)
        elif kind == "question":
            self.mark(self._item_start(), Status.UNCERTAIN)
            self.new_sentence(end)
        elif kind == "versus":
            self.mark(self._phrases[-1], Status.UNCERTAIN)
            self._next_item("or", start, end)
            self.short, self._cue_at = Status.UNCERTAIN, self.at
        else:
            self.govern(kind, start, end)

    def govern(self, kind: str, start: int, end: int) -> None:
        trailing = kind in ("ruled_out", "either_denial", "doubt") and _ENDS_HERE.match(self._text, end)
        if trailing and kind == "ruled_out" and (it := _IT_WAS.search(self._text, max(start - 40, 0), start)):
            self._rule_out_earlier(self.at - bool(it["adverb"]))
        elif kind in _BACK_OVER_ITEM or (kind == "ruled_out" and trailing):
            plural = _PLURAL_VERB.search(self._text, max(start - 15, 0), end)
            self.mark(
                self._clauses[-1] if plural else self._item_start(),
                _BACK_OVER_ITEM.get(kind, Status.RULED_OUT),
            )
            if kind == "answer_no":
                self._new_clause()
        elif kind in _BACK_OVER_PHRASE or trailing:
            first = self._phrases[-1] if self._phrases[-1] < self.at else self._item_start()
            self.mark(first, _BACK_OVER_PHRASE.get(kind) or _SHORT[kind])
        elif kind in _SHORT:
            if kind == "empty_box":
                self._new_clause()
            # "She denied" governs a whole list.
            if self._text[start:end].lower() == "denied":
                self.long = _ABSENT
            self.short = max(_SHORT[kind], self.short if self._after_cue else _PRESENT)
            self._cue_at, self._short_kind = self.at, kind
        elif kind != "ignore":
            self.long, self._cue_at = max(_LONG.get(kind, Status.RULED_OUT), self.long), self.at

    def _rule_out_earlier(self, pronoun: int) -> None:
        """In "it was ruled out", "it" is what was last in doubt, or else the item before."""
        end = self.statuses.rfind(Status.UNCERTAIN, max(pronoun - _PRONOUN_REACH, 0), pronoun) + 1
        first = len(self.statuses[:end].rstrip(bytes([Status.UNCERTAIN])))
        if not end:
            first, end = self._items[max(bisect_left(self._items, pronoun) - 1, 0)], pronoun
        self.statuses[first:end] = self.statuses[first:end].translate(_AT_LEAST[Status.RULED_OUT])

    def mark(self, first: int, status: Status) -> None:
        self.statuses[first : self.at] = self.statuses[first : self.at].translate(_AT_LEAST[status])

    def _item_start(self) -> int:
        """Of the clause's last item that has a word: "Sepsis, ruled out"."""
        return max(self._commas[max(bisect_left(self._commas, self.at) - 1, 0)], self._clauses[-1])

    def new_item(self, after_comma: bool = True) -> None:
        self._items.append(self.at)
        self._phrases.append(self.at)
        if after_comma:
            self._commas.append(self.at)

    def _next_item(self, kind: str, start: int, end: int) -> None:
        text = self._text
        if kind != "or" and not self._after_cue and (self.long or self.short):
            states = text[start] == "+" or _STATES.match(text, end)
            listing = not states and text[start] != ")" and _OR_AHEAD.match(text, end)
            if not (listing and self.short in (_ABSENT, Status.UNCERTAIN)):
                self.short = _PRESENT
            if (
                self.long >= _ABSENT
                and not listing
                and (states or text[start] == ")" or _DESCRIBES.match(text, end))
            ):
                self.long = _PRESENT
        self.new_item(kind == "comma")

    def _new_clause(self) -> None:
        self.long = self.short = _PRESENT
        self._cue_at = -1
        self._clauses.append(self.at)
        self.new_item()

    def new_sentence(self, offset: int) -> None:
        self.sentence_offset, self.sentence_start = offset, self.at
        self._new_clause()

    def turn(self, kind: str) -> bool:
        """Says whether a `turn` or `subject` began a new thought."""
        at_start = self._phrases[-1] == self.at
        if self._after_cue or (kind == "subject" and (not at_start or self.long == Status.CONDITIONAL)):
            return False
        self._new_clause()
        return True

    def colon(self) -> None:
        """One that ends no header."""
        if not self._after_cue and self.long != Status.FAMILY:
            self.long = self.short = _PRESENT
        self.new_item()

    def _relative(self, kind: str, start: int, end: int) -> None:
        before = max(start - 30, self.sentence_offset)
        if _REPORTS.match(self._text, end) or _ACCOMPANIES.search(self._text, before, start):
            return
        status = Status.FAMILY if kind == "relative" else Status.CONDITIONAL
        if _HAD_BY.search(self._text, before, start) and _ENDS_HERE.match(self._text, end):
            self.mark(self._item_start(), status)
        else:
            self.long, self._cue_at = max(self.long, status), self.at
