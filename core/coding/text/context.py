"""Gives each word of a note its status, from the section that it is in and the cues around it."""

import re
from collections.abc import Sequence

from core.coding.chart import Section
from core.coding.text.cues import ENDINGS, Cues
from core.coding.text.line_wraps import is_wrapped
from core.coding.text.sections import MAX_HEADER, Role, known_role, labelled_role, listed_role
from core.coding.text.status import Status
from core.coding.text.words import Terms

_PRESENT = Status.PRESENT
_STATUS_OF_ROLE = {
    Role.PROVISIONAL: Status.UNCERTAIN,
    Role.PAST: Status.HISTORY,
    Role.FAMILY: Status.FAMILY,
    Role.CONDITIONAL: Status.CONDITIONAL,
    Role.DENIED: Status.ABSENT,
}
_OPEN_ENDED = (Role.BODY, Role.DIAGNOSIS)
# "# PE" and "# MS" are problems.
_MARKDOWN_TITLE = re.compile(r"#+ [^#.;]{4,}")
_LISTS_VACCINES = re.compile(r"\b(?:immuni[sz]ations|vaccin(?:e|ation)s)(?: \w+){0,2}$", re.I)
_BLANK_LINE = re.compile(r"[ \t]*[\r\n]")
_LIST_MARK = re.compile(r"[ \t]*(?:[-*\u2022]|\d{1,2}[.)])")


class Scan:
    """`statuses` and `roles` have a byte for each of `terms.slots`."""

    def __init__(self, text: str, sections: Sequence[Section] = ()) -> None:
        self.terms = Terms(text)
        self.statuses, self.roles = bytearray(len(self.terms.slots)), bytearray(len(self.terms.slots))
        self._text, self._sections = text, sections
        self._role, self._section_status = Role.BODY, _PRESENT
        self._inline_section, self._section_start, self._line_offset = False, 0, 0
        self._cues = Cues(text, self.statuses)
        self.layout = self._cues.layout
        self._read()

    def _read(self) -> None:
        status, span, cues = _PRESENT, self.terms.token_span, self._cues
        for kind, token, at in [*self.terms.cues(), ("", 0, len(self.statuses))]:
            if status:
                self.statuses[cues.at : at] = bytes([status]) * (at - cues.at)
            if self._role:
                self.roles[cues.at : at] = bytes([self._role]) * (at - cues.at)
            cues.at = at
            if kind == "newline":
                before = self.terms.meaning(token - 1)
                self._newline(*span(token), bool(before.slots) or before.kind in ENDINGS)
            elif kind == "colon":
                self._colon(*span(token))
            elif kind in ("turn", "subject"):
                self._turn(kind)
            elif kind and not cues.read_break(kind):
                cues.read(kind, *span(token))
            status = self._section_status
            if cues.long or cues.short:
                status = max(status, cues.long, cues.short)

    def _turn(self, kind: str) -> None:
        """A sentence about the patient ends a section whose header shares its line."""
        cues = self._cues
        starts_sentence = cues.turn(kind) and cues.sentence_start == cues.at > self._section_start
        if kind == "subject" and starts_sentence and self._inline_section and self._role != Role.DIAGNOSIS:
            self._enter(Role.BODY)

    def _colon(self, start: int, end: int) -> None:
        alone = bool(_BLANK_LINE.match(self._text, end))
        if self._header(start, end, alone, self._text[start] == ":"):
            return
        if _LISTS_VACCINES.search(self._text, max(start - MAX_HEADER, self._cues.sentence_offset), start):
            self._cues.govern("condition", start, end)
        if alone and self._cues.long >= Status.FAMILY:
            # "Come back if you have:" governs the list below it.
            self._enter(Role.FAMILY if self._cues.long == Status.FAMILY else Role.CONDITIONAL)
            self._cues.new_item()
        else:
            self._cues.colon()

    def _header(self, start: int, end: int, alone: bool, colon: bool) -> bool:
        """Take the sentence so far as a header, if it is one."""
        offset = self._cues.sentence_offset
        label = self._text[max(offset, start - MAX_HEADER) : start]
        role = known_role(label)
        # A known role says more than a section does: return precautions are a plan, and conditional.
        if not role and (listed := listed_role(self._sections, offset, end)) is not None:
            role = listed
        if role is not None:
            self._cues.mark(self._cues.sentence_start, Status.HEADER)
            self._enter(role, not alone)
            self._cues.new_sentence(end)
            return True
        if colon and offset == self._line_offset and start - offset <= MAX_HEADER:
            # It may be a problem's name, so its words stay.
            stands_out = alone or (label.isupper() and len(label) > 5)
            role = labelled_role(self._sections, offset, end) if stands_out or " " in label.strip() else None
            if role is not None and role != Role.BODY and (stands_out or label.istitle()):
                self._enter(role, not alone)
            elif stands_out and self._role not in _OPEN_ENDED:
                first, last = self._cues.sentence_start, self._cues.at
                self.statuses[first:last] = bytes(last - first)
                self._enter(Role.BODY)
        return False

    def _enter(self, role: Role, inline: bool = False) -> None:
        self._role, self._section_status = role, _STATUS_OF_ROLE.get(role, _PRESENT)
        self._section_start, self._inline_section = self._cues.at, inline

    def _newline(self, start: int, end: int, ended_in_word: bool) -> None:
        text, length = self._text, start - self._line_offset
        whole_line = 0 < length <= MAX_HEADER and (
            self._cues.sentence_offset == self._line_offset
            or _MARKDOWN_TITLE.fullmatch(text, self._line_offset, start)
        )
        if not (whole_line and self._header(start, end, True, False)):
            if self._cues.sentence_offset < start and is_wrapped(text, end, length, ended_in_word):
                self._line_offset = end
                return
            if self._role not in _OPEN_ENDED and self._cues.at > self._section_start:
                one_line = self._inline_section and not _LIST_MARK.match(text, end)
                if one_line or _BLANK_LINE.match(text, end):
                    self._enter(Role.BODY)
            self._cues.new_sentence(end)
        self._line_offset = end
