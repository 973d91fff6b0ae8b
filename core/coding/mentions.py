"""Which parts of an English report state a present finding, and which deny one or recall one.

The approach is that of NegEx and ConText (Chapman and others): a cue governs the text beside it, as far
as the end of the sentence or a word that starts a new thought.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

Standing = Literal["present", "absent", "past", "family"]


class Mention(NamedTuple):
    standing: Standing
    text: str


# A line break ends a sentence only before a new one, since many systems wrap reports at a fixed width.
_SENTENCE_END = re.compile(
    r"[.;!?](?!\d)|\n(?=[ \t]{0,20}(?:\r?\n|[A-Z][a-z]|[-*•]|\d{1,2}[.)]|[A-Z ]{3,30}:))"
)
_NEW_THOUGHT = re.compile(
    r"\b(?:but|however|although|though|except|apart from|aside from|whereas|who|now|currently|"
    r"presents|presented|presenting|admitted|consulted|came|complain(?:s|ed|ing)|developed|"
    r"there (?:is|are|was|were)(?! not?\b)|(?<!not )(?:show|reveal|demonstrate|confirm)(?:s|ed|d|ing))\b",
    re.IGNORECASE,
)
_CLAUSE_END = r"(?=\s*(?:,|$))"
_CUES = {
    # These hold a cue's words and deny nothing.
    "harmless": r"(?:can ?not|can't|could not|not) (?:be )?(?:\w+ly )?(?:ruled? out|excluded?)|"
    r"no (?:significant |interval ){0,2}(?:change|improvement|increase|decrease)|not only|gram.negative|"
    r"(?:with and )?without (?:iv |intravenous |oral )?contrast|not (?:otherwise|elsewhere) \w+|"
    r"(?:hour|day|week|month|year)s?'?[- ](?:old|history)|not (?:yet |fully )?resolved|"
    r"(?:prior|previous) (?:to|stud\w+|exam\w*|film|scan)",
    "absent_before": r"(?:is|are|was|were|been) (?:ruled out|excluded|absent|negative(?! for))|"
    r"not (?:seen|identified|present|visuali[sz]ed|detected|observed|found|demonstrated|evident|noted)|"
    rf"no longer \w+|unlikely|(?:ruled out|excluded|absent|resolved|negative){_CLAUSE_END}",
    "absent": r"no|not|without|neither|nor|never|den(?:y|ies|ied|ying)|negative for|absence of|absent|"
    r"free of|rul(?:e|ed|ing) out|r/o|exclude|(?:evaluate|assess|screening) for|resolution of|resolved",
    "family": r"family history|(?:mother|father|sister|brother)(?:'s)? (?:had|has|with|died)",
    "past": r"history(?= of| includ)|(?:past|medical|personal) history|h/o|hx of|status post|s/p|"
    r"previous|prior|old|healed|remote|former",
    "past_before": r"years? (?:ago|earlier|before)|in (?:19|20)\d\d|in (?:childhood|the past)",
}
_CUE = re.compile("|".join(rf"(?P<{name}>(?<!\w)(?:{cue})\b)" for name, cue in _CUES.items()), re.I)
_LABEL_THEN_DENIAL = re.compile(r":\s*(?:no|none|nil)\s*(?=,|$)", re.IGNORECASE)
# A denial does not reach past these: "no effusion, with consolidation of the left base".
_AFFIRMATION = re.compile(r",\s*(?:with|only) |\band (?:an?|the|with) ", re.IGNORECASE)
_FORWARD: dict[str, Standing] = {"absent": "absent", "family": "family", "past": "past"}
_BACKWARD: dict[str, Standing] = {"absent_before": "absent", "past_before": "past"}


def mentions(report: str) -> Iterator[Mention]:
    """The report's phrases in order, without their cues."""
    for sentence in _SENTENCE_END.split(report):
        plain = _LABEL_THEN_DENIAL.sub(" absent", " ".join(sentence.split()))
        for thought in _NEW_THOUGHT.split(plain):
            for standing, text in _scopes(thought):
                if text := text.strip(" ,:"):
                    yield Mention(standing, text)


def _scopes(thought: str) -> Iterator[tuple[Standing, str]]:
    standing: Standing = "present"
    start = 0
    for cue in _CUE.finditer(thought):
        kind, before = cue.lastgroup, thought[start : cue.start()]
        if kind in _BACKWARD:
            # A plural verb speaks of the whole list before it.
            plural = cue[0].lower().startswith(("are", "were")) or before.lower().endswith(("are ", "were "))
            head, _, last = ("", "", before) if plural else before.rpartition(",")
            yield from _until_affirmed(standing, head)
            yield (_BACKWARD[kind] if standing in ("present", "past") else standing), last
        elif kind in _FORWARD:
            yield from _until_affirmed(standing, before)
            if standing in ("present", "past") or _AFFIRMATION.search(before):
                standing = _FORWARD[kind]
        else:
            continue
        start = cue.end()
    yield from _until_affirmed(standing, thought[start:])


def _until_affirmed(standing: Standing, text: str) -> Iterator[tuple[Standing, str]]:
    turn = _AFFIRMATION.search(text) if standing == "absent" else None
    if turn is None:
        yield standing, text
    else:
        yield standing, text[: turn.start()]
        yield "present", text[turn.end() :]


_WORD = re.compile(r"[^\W\d_]{2,40}|(?<=type )\d|(?<=stage )\d|(?<=hepatitis )[a-e]\b")
_ENDING = re.compile(
    r"(?<=\w{4})(?:ically|ical|ations?|ated|ions?|ives?|ing|ous|ies|ias?|ic|al|ed|es|[aeys])$"
)
_FILLER = re.compile(
    "an|and|are|as|at|be|been|by|due|for|from|had|has|have|he|her|his|in|into|is|it|its|nec|nos|of|on|or|"
    "other|she|specified|that|the|their|there|this|to|unspecified|was|were|which|with"
)


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if _FILLER.fullmatch(word):
        return ""
    plain = word.replace("ae", "e").replace("oe", "e").replace("our", "or")
    if len(plain) > 3 and plain.endswith("s") and not plain.endswith(("ss", "is", "us")):
        plain = plain[:-1]
    return _ENDING.sub("", plain)


def stems(text: str) -> list[str]:
    """Words in order, with British and American spellings and common endings made alike."""
    return list(filter(None, map(_stem, _WORD.findall(text.lower()))))
