"""What the text around a name adds: which encounter this is, what is active or passing, and two numbers."""

import re
from bisect import bisect_right
from functools import cached_property

from core.coding.text.context import Scan
from core.coding.text.matching import SIDES
from core.coding.text.names import Name
from core.coding.text.status import Status
from core.coding.text.words import concepts

_SENTENCE = 200
_HISTORY = Status.HISTORY
_SENTENCE_END = re.compile(r"[.;](?:\s|$)|\n")
_INITIAL = re.compile(r"\binitial (?:encounter|visit)", re.I)
_SUBSEQUENT = re.compile(
    r"\bsubsequent (?:encounter|visit)|\broutine healing|\bfracture (?:check|follow)|"
    r"\b(?:cast|suture|staple|splint)s? (?:was |were )?(?:remov|check|chang)|\bfor (?:a )?wound check",
    re.I,
)
_ENCOUNTER_WORDS = concepts("encounter visit healing check follow cast suture staple splint")
_LATER = r"healing|follow.?up|f/u|re-?check|(?:weeks?|months?) (?:after|post|out|s/p|status post|since)"
# The first that a sentence states, with the seventh characters to try for it.
_ENCOUNTERS = [
    (re.compile(rf"(?<!no )(?<!without )\b(?:{words})\b", re.I), characters)
    for words, characters in (
        ("sequelae?|late effects?", "S"),
        ("non-?union", "KD"),
        ("mal-?union", "PD"),
        ("delayed (?:healing|union)", "GD"),
        (_LATER, "D"),
        (r"(?:open|compound)(?! reduction)(?: \w+){0,5} (?:fracture|fx)|fracture, open", "B"),
    )
]
_ANY_ENCOUNTER = re.compile("sequel|late e|union|heal|follow|f/u|check|week|month|open|compound")
_ACTIVE = re.compile(
    r"\b(?:metasta|currently|undergoing|receiving|active|recently|newly|recurrent|"
    r"on (?:\w+ )?(?:chemo|radi|immuno|treatment|therapy|\w+(?:mab|nib|platin|rozole)|tamoxifen))",
    re.I,
)
_ITEM_END = re.compile(r",|\b(?:and|plus|but)\b", re.I)
_SHORT_COURSE = re.compile(
    r"\b(?:sliding.scale|correction(?:al)?|drip|infusion|taper|burst|temporar\w+|peri-?operative\w*|"
    r"for (?:\d\d?|a few|three|five|seven|ten) (?:more )?days|(?:while|as)(?: an)? inpatient|"
    r"(?:while |only )in (?:the )?(?:hospital|icu)|"
    r"during (?:the |this |his |her )?(?:stay|admission|hospitali[sz]ation))\b",
    re.I,
)
_LONG_TERM = re.compile(r"\b(?:home|long.term|chronic\w*|dependent|discharged? (?:on|with))\b", re.I)
_BMI = re.compile(r"\b(?:BMI|[Bb]ody mass index)(?: (?:of|is|was))?[ :=]{0,3}(\d\d(?:\.\d+)?)\b")
_WEEKS = re.compile(
    r"\b(\d\d?)(?:w ?[0-6]d\b|(?:[ +.][0-6](?:/7)?)?[ -]?(?:weeks?|wks?)'?(?: (?:and )?[0-6] days?)?"
    r"(?: of)? (?:gestation|pregnan\w+|E?GA\b))|\bG\d ?P\d{1,4},? (?:\w+ ){0,2}(?:at|@) (\d\d?) ?w\w*"
    r"|\b(?:E?GA|gestational age)(?: of)?[ :]{1,2}(\d\d?) ?w\w*",
    re.I,
)
_OF_WEEKS = re.compile(r"w(?<=\dw) ?[0-6]d|g(?:estation|a\b| ?\d ?p\d)|pregnan")
_BMI_WORDS, _GESTATION_WORDS = concepts("bmi index"), concepts("gestation gestational pregnant ga ega g w")
_NEWBORN = re.compile(r"\b(?:born|birth|newborn|infant|neonat\w+|baby|ex-?)\b", re.I)


class Circumstances:
    def __init__(self, text: str, scan: Scan) -> None:
        self._text, self._scan = text, scan

    @cached_property
    def _concepts(self) -> set[str]:
        """To pass over the patterns that cannot match."""
        return {slot[0] for slot in self._scan.terms.slots}

    def only_side(self, word: int) -> str | None:
        """The one side that its sentence speaks of, as for "left breast cancer, mastectomy"."""
        sides = set(concepts("".join(self.sentence(word)))).intersection(SIDES[:2])
        return sides.pop() if len(sides) == 1 else None

    def sentence(self, word: int) -> tuple[str, str]:
        """Its parts before and from that word."""
        offset = self._scan.terms.span(word)[0]
        before, after = (
            self._text[max(offset - _SENTENCE, 0) : offset],
            self._text[offset : offset + _SENTENCE],
        )
        return _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after, 1)[0]

    @cached_property
    def _stated_encounter(self) -> str:
        if self._concepts.isdisjoint(_ENCOUNTER_WORDS):
            return ""
        return "A" if _INITIAL.search(self._text) else "D" if _SUBSEQUENT.search(self._text) else ""

    def encounter(self, word: int) -> str:
        """The seventh characters that fit an injury named there, best first."""
        sentence = "".join(self.sentence(word))
        stated = (characters for pattern, characters in _ENCOUNTERS if pattern.search(sentence))
        found = next(stated, "") if _ANY_ENCOUNTER.search(sentence.lower()) else ""
        if self._stated_encounter == "A":
            return found if found == "B" else "A"
        return self._stated_encounter if found in ("", "B") and self._stated_encounter else found

    def status(self, name: Name, status: int, word: int) -> int:
        """A history of cancer that is being treated is a present cancer; so is a fracture that is healing."""
        if status == _HISTORY and name.codes:
            chapter = name.codes[0][0]
            if chapter == "C" and _ACTIVE.search("".join(self.sentence(word))):
                return Status.PRESENT
            if chapter == "S" and self.encounter(word).endswith("D"):
                return Status.PRESENT
        return status

    def is_short_course(self, word: int) -> bool:
        """Whether the drug named there is given only for now, as sliding-scale insulin is in a hospital."""
        before, after = self.sentence(word)
        item = _ITEM_END.split(before)[-1] + _ITEM_END.split(after, 1)[0]
        return bool(_SHORT_COURSE.search(item)) and not _LONG_TERM.search(item)

    def measured(self) -> list[tuple[str, int, int, str]]:
        """The codes for a body mass index and for weeks of gestation, each with its start, end and text."""
        found = []
        if match := self._first(_BMI, _BMI_WORDS):
            found.append((_bmi_code(float(match[1])), *match.span(), match[0]))
        match = self._first(_WEEKS, _GESTATION_WORDS) if self._may_state_weeks() else None
        if match and (weeks := int(match[1] or match[2] or match[3])) <= 45:
            before = _SENTENCE_END.split(self._text[max(match.start() - _SENTENCE, 0) : match.start()])[-1]
            if not _NEWBORN.search(before):
                found.append(
                    (f"Z3A{1 if weeks < 8 else 49 if weeks > 42 else weeks:02d}", *match.span(), match[0])
                )
        return found

    def _may_state_weeks(self) -> bool:
        """The "g" of "g/dL" is in most notes, and the whole pattern is slow."""
        return not self._concepts.isdisjoint(_GESTATION_WORDS) and bool(_OF_WEEKS.search(self._text.lower()))

    def _first(self, pattern: re.Pattern[str], needed: list[str]) -> re.Match[str] | None:
        """The first match, if it is stated as present."""
        if self._concepts.isdisjoint(needed) or not (match := pattern.search(self._text)):
            return None
        words = range(len(self._scan.statuses) - 1)
        there = bisect_right(words, match.start(), key=lambda word: self._scan.terms.span(word)[1])
        return match if self._scan.statuses[there] == Status.PRESENT else None


def _bmi_code(bmi: float) -> str:
    if bmi < 20:
        return "Z6818" if bmi < 18.5 else "Z6819"
    return f"Z68{int(bmi)}" if bmi < 40 else f"Z684{1 + sum(bmi >= edge for edge in (45, 50, 60, 70))}"
