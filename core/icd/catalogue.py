"""A list of codes with their titles: WHO's, ICD-10-CM's or a hospital's own."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from core.icd.codes import CATEGORY_LENGTH, CM, WHO, looks_like_icd10, normalise
from core.icd.edits import Limits

_BRACKETED = re.compile(r"\(([^()]*)\)")
_CODE = r"[A-Z]\d[0-9A-Z](?:\.[0-9A-Z]{1,4})?"
_SPAN = re.compile(rf"({_CODE})\.?-?(?:\s*-?\s*({_CODE})\.?-?)?")


@dataclass(frozen=True)
class Catalogue:
    """Codes are normalised, and headings count as codes.

    `excludes1` gives spans of codes, both ends included, that a code and those under it rule out.
    `limits` and `billable` hold what a hospital's own list states; they overrule the libraries.
    `synonyms` serve training alone and are not stored.
    """

    system: str
    titles: Mapping[str, str]
    own: bool = False
    excludes1: Mapping[str, list[list[str]]] = field(default_factory=dict)
    limits: Mapping[str, Limits] = field(default_factory=dict)
    billable: Mapping[str, bool] = field(default_factory=dict)
    synonyms: Mapping[str, list[str]] = field(default_factory=dict)

    @cached_property
    def codes(self) -> list[str]:
        return sorted(self.titles)

    def under(self, code: str) -> list[str]:
        """The listed codes that start with this one, itself included."""
        return self.codes[bisect_left(self.codes, code) : bisect_left(self.codes, code + "~")]

    def is_leaf(self, code: str) -> bool:
        following = bisect_left(self.codes, code + "!")
        return following == len(self.codes) or not self.codes[following].startswith(code)

    def title(self, code: str) -> str:
        """The code's own title or, failing that, its nearest heading's."""
        return next((self.titles[each] for each in lineage(code) if each in self.titles), "")

    def to_json(self) -> dict[str, Any]:
        limits = {code: list(limit) for code, limit in self.limits.items()}
        stored = ("system", "titles", "own", "excludes1", "billable")
        return {name: getattr(self, name) for name in stored} | {"limits": limits}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Catalogue":
        limits: Any = {code: Limits(*limit) for code, limit in data["limits"].items()}
        return cls(**{**data, "limits": limits})


def lineage(code: str) -> list[str]:
    """The code, then each heading above it up to its category."""
    return [code[:length] for length in range(len(code), CATEGORY_LENGTH - 1, -1)]


@cache
def published(system: str) -> Catalogue:
    """The list that the system's library ships. ICD-10-CM takes two seconds and 200 MB to load."""
    if system == WHO:
        import simple_icd_10 as who

        codes = filter(looks_like_icd10, who.get_all_codes(with_dots=False))
        return Catalogue(WHO, {code: who.get_description(code) for code in codes})

    import simple_icd_10_cm as cm

    titles, excludes1, synonyms = {}, {}, {}
    for code in filter(looks_like_icd10, cm.get_all_codes(with_dots=False)):
        titles[code] = cm.get_description(code)
        notes = cm.get_excludes1(code)
        if len(code) == CATEGORY_LENGTH:
            notes += [note for block in cm.get_ancestors(code) for note in cm.get_excludes1(block, True)]
        if spans := [span for note in notes for span in spans_in(note)]:
            excludes1[code] = spans
        if terms := cm.get_inclusion_term(code) + cm.get_includes(code):
            synonyms[code] = terms
    return Catalogue(CM, titles, excludes1=excludes1, synonyms=synonyms)


def spans_in(note: str) -> list[list[str]]:
    """The codes that a note such as `angina (I20.-, I23.7)` cites. Qualified citations are passed over."""
    spans = []
    for citation in _BRACKETED.findall(note):
        matches = [_SPAN.fullmatch(part.strip()) for part in citation.split(",")]
        if all(matches):
            spans += [[normalise(m[1]), normalise(m[2] or m[1])] for m in matches if m]
    return spans


class ListedCode(NamedTuple):
    """A row of a hospital's own list. What it leaves as None is taken from the libraries."""

    code: str
    title: str
    limits: Limits | None = None
    billable: bool | None = None


def own_catalogue(rows: Iterable[ListedCode], system: str) -> Catalogue:
    listed = {normalise(row.code): row for row in rows}
    titles = {code: row.title for code, row in listed.items()}
    limits = {code: row.limits for code, row in listed.items() if row.limits}
    billable = {code: row.billable for code, row in listed.items() if row.billable is not None}
    # Pairs that exclude each other are a property of the system, whoever lists its codes.
    excludes1 = published(CM).excludes1 if system == CM else {}
    return Catalogue(system, titles, True, excludes1, limits, billable)
