"""Tells a line break within a sentence from one that ends it."""

import re

_FULL_LINE, _WRAPPED_LINE = 60, 35
_NEW_ENTRY = re.compile(
    r"[ \t]{0,20}(?:[-*\u2022#\[(\u2610-\u2612]|\d{1,2}[.)]\s|[A-Za-z][\w /&]{1,40}:|\r|\n|$)"
)
_FIRST_WORD = re.compile(r"[ \t]*(\S{0,2})")


def is_wrapped(text: str, end: int, length: int, ended_in_word: bool) -> bool:
    """Many systems wrap a sentence at a fixed width, and many lists have no full stops."""
    if _NEW_ENTRY.match(text, end):
        return False
    match = _FIRST_WORD.match(text, end)
    opening = match[1] if match else ""
    if not ended_in_word:
        return not opening.istitle() or text[end - 2 : end - 1].islower()
    return length >= (_WRAPPED_LINE if opening[:1].islower() else _FULL_LINE) and not opening.istitle()
