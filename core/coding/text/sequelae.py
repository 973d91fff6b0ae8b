"""A deficit that the text puts down to an earlier stroke is coded as its sequela, in I69."""

import re
from collections.abc import Sequence
from itertools import product

import msgspec

from core.coding.text.mention import MAX_QUOTE, Mention
from core.coding.text.status import Status

_CATEGORY_OF_STROKE = {"I60": "I690", "I61": "I691", "I62": "I692", "I63": "I693"}
_ENDING_OF_DEFICIT = {
    **{f"G81{kind}{side}": f"5{side or 9}" for kind in "019" for side in range(5)},
    **{f"I693{ending}": ending for ending in ("20", "51", "54", "59")},
    **{f"R131{phase}": "91" for phase in "012349"},
    **{"R4701": "20", "R4702": "21", "R471": "22", "R29810": "92", "R270": "93"},
}
# I69.x91 asks for the kind of dysphagia beside it.
_ALSO_CODED = "R131"
_EARLIER = (Status.HISTORY, Status.PAST)
_LATE_EFFECT = re.compile(r"\b(?:late effects?|sequelae?) of\b", re.I)
# What may stand between the two, with the stroke first and with it last.
_LEFT_WITH = re.compile(
    r"(?:(?! and | or )[\w ]){0,25},? \(?"
    r"(?:with|w/|causing|resulting in|leaving|complicated by|c/b|residual) "
    r"(?:(?!with )[\w -]){0,50}",
    re.I,
)
_DUE_TO = re.compile(
    r",? (?:from|after|following|since|due to|d/t|2/2|secondary to|s/p|status post|"
    r"(?:as )?(?:a )?(?:late effects?|sequelae?|result) of) (?:(?! and | or )[\w -]){0,35}",
    re.I,
)
_IS_NEW = re.compile(r"\b(?:present\w+|admitted|now|today|new|acute|sudden|develop\w+|comes|came)\b", re.I)
_NEW_REACH = 25


def with_sequelae(mentions: list[Mention], text: str) -> list[Mention]:
    """Changes the mentions that a sequela takes the place of."""
    strokes = [each for each in mentions if each.code[:3] in _CATEGORY_OF_STROKE and _stands(each)]
    deficits = [each for each in mentions if each.code in _ENDING_OF_DEFICIT] if strokes else ()
    sequelae = []
    for deficit, stroke in product(deficits, strokes):
        if not (_stands(deficit) and (span := _link(text, deficit, stroke))):
            continue
        code = _CATEGORY_OF_STROKE[stroke.code[:3]] + _ENDING_OF_DEFICIT[deficit.code]
        if stroke.status == Status.PRESENT and stroke.times == 1:
            stroke.status = Status.PAST
        if code != deficit.code:
            start, end = span[0], min(span[1], span[0] + MAX_QUOTE)
            places = [(start, end, text[start:end])]
            sequelae.append(msgspec.structs.replace(deficit, code=code, status=Status.PRESENT, places=places))
            deficit.nested = not deficit.code.startswith(_ALSO_CODED)
    return mentions + sequelae


def _stands(mention: Mention) -> bool:
    return mention.whole and not mention.nested and mention.status in (Status.PRESENT, *_EARLIER)


def _link(text: str, deficit: Mention, stroke: Mention) -> Sequence[int] | None:
    """The start and end of the phrase that joins them, if the stroke is over and the deficit is not new."""
    for (start, end, _), (stroke_start, stroke_end, _) in product(deficit.places, stroke.places):
        if stroke_end <= start:
            between, pattern, before = text[stroke_end:start], _LEFT_WITH, text[stroke_end:start]
        else:
            between, pattern, before = (
                text[end:stroke_start],
                _DUE_TO,
                text[max(start - _NEW_REACH, 0) : start],
            )
        is_over = stroke.status in _EARLIER or _LATE_EFFECT.search(between)
        if is_over and pattern.fullmatch(between) and not _IS_NEW.search(before.rpartition(".")[2]):
            return min(start, stroke_start), max(end, stroke_end)
    return None
