"""From what a visit's texts mention to what a coder would code, by the official guidelines."""

import zlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from core.coding.chart import Source
from core.coding.guideline_tables import better_codes, combinations
from core.coding.text.detail import CodeTree
from core.coding.text.lexicon import history_codes
from core.coding.text.mention import Mention
from core.coding.text.status import Status
from core.contracts.suggestions import MAX_EVIDENCE, Quote
from core.icd.lasting import is_lasting

# The log odds from which a whole match, and a partial one, count as documented.
_MIN_WHOLE, _MIN_PARTIAL = -2.0, -0.5
# Added to the log odds of a match. They are judgements: CodiEsp has no headers, and codes every symptom.
_STATED, _COMBINED, _UNCERTAIN, _PAST, _EXPLAINED, _MISLAID = 1.2, 0.3, -1.2, -1.0, -0.7, -3.5
_NEEDS = {
    # An organism needs an infection, and a body mass index a diagnosis of weight.
    ("B95", "B96", "B97"): tuple("GHIJKLMNOT"),
    ("Z68",): ("E66", "E4", "R636", "R64", "F50", "O9921"),
}
_TRIMESTERS = ("first", "second", "third")

GROUND_BYTES = 4

Reason = Literal["denied", "uncertain", "elsewhere", "nested", "combined", "replaced", "symptom"]


class Finding(msgspec.Struct, array_like=True, gc=False):
    """`grounds` has `GROUND_BYTES` for each text and phrase that names the code."""

    code: str
    log_odds: float
    quotes: list[Quote]
    grounds: bytes
    stated: bool = False
    whole: bool = True
    times: int = 1
    status: Status = Status.PRESENT
    explained: bool = False

    @property
    def is_documented(self) -> bool:
        return self.log_odds >= (_MIN_WHOLE if self.whole else _MIN_PARTIAL)


class Dismissal(NamedTuple):
    """Why a code that the text mentions is not to be coded. `instead` is the code that takes its place."""

    reason: Reason
    quotes: list[Quote]
    instead: str | None = None


class Findings(NamedTuple):
    coded: dict[str, Finding]
    dismissed: dict[str, Dismissal]


def apply_guidelines(
    mentions: Iterable[tuple[Source, Mention]], tree: CodeTree, inpatient: bool, sex: str | None, links: bool
) -> Findings:
    """`links` presumes, as ICD-10-CM does and WHO does not, that conditions which often go together do."""
    findings = Findings({}, {})
    ruled_out: list[tuple[str, list[Quote]]] = []
    alike: dict[tuple[str, Status, bool, bool], list[tuple[Source, Mention]]] = {}
    for pair in mentions:
        alike.setdefault((pair[1].code, pair[1].status, pair[1].nested, pair[1].whole), []).append(pair)
    for group in alike.values():
        group.sort(key=lambda pair: (not pair[1].stated, -pair[1].log_odds))
        mention = group[0][1]
        quotes = [
            Quote(text, source.note_id, source.id, start, end)
            for source, each in group[:MAX_EVIDENCE]
            for start, end, text in each.places
        ][:MAX_EVIDENCE]
        code, change, reason = _as_coded(mention, inpatient)
        if reason and (mention.nested or (mention.whole and mention.log_odds >= _MIN_WHOLE)):
            if reason != "nested" or mention.code not in findings.dismissed:
                findings.dismissed[mention.code] = Dismissal(reason, quotes, code or None)
            if mention.status == Status.RULED_OUT and not mention.nested:
                ruled_out.append((tree.scope(mention.code), quotes))
        if code:
            log_odds = mention.log_odds + change + _STATED * (mention.stated and mention.whole)
            code = (
                code[:4] + "2" + code[5:]
                if sex == "M" and code.startswith("C50") and len(code) == 6
                else code
            )
            times = sum([each.times for _, each in group])
            _add(
                findings,
                Finding(
                    code,
                    log_odds,
                    quotes,
                    _grounds(group),
                    mention.stated,
                    mention.whole,
                    times,
                    mention.status,
                ),
            )
    for scope, quotes in ruled_out:
        for code, found in list(findings.coded.items()):
            if code.startswith(scope) and (found.status == Status.UNCERTAIN or not found.stated):
                _dismiss(findings, code, "denied", quotes=quotes)
    if links:
        _combine(findings)
    _drop_needless(findings, tree)
    _set_trimester(findings, tree)
    for code in findings.coded:
        findings.dismissed.pop(code, None)
    return findings


def _grounds(group: list[tuple[Source, Mention]]) -> bytes:
    """They leave out offsets, so an amendment that keeps a phrase brings no new evidence."""
    named = (f"{source.id} {text.lower()}" for source, each in group for _, _, text in each.places)
    return b"".join([zlib.crc32(each.encode()).to_bytes(GROUND_BYTES) for each in named])


def _as_coded(mention: Mention, inpatient: bool) -> tuple[str, float, Reason | None]:
    """The code to suggest, if any; the change to its log odds; and why the mention's own is not it."""
    code, status = mention.code, mention.status
    if mention.nested:
        return "", 0, "nested"
    if status == Status.PRESENT or (status == Status.RESOLVED and inpatient):
        return code, 0, None
    if status == Status.UNCERTAIN:
        # Only a stay's uncertain diagnosis is coded as if it were established, and never these.
        if inpatient and not code.startswith(("B20", "U071", "J09", "J10", "A925")):
            return code, 0 if mention.stated else _UNCERTAIN, None
        return (code, _UNCERTAIN, None) if code[0] == "R" else ("", 0, "uncertain")
    past, relatives, screening = history_codes(code) if mention.whole else ("", "", "")
    if status in (Status.HISTORY, Status.PAST):
        if past:
            return past, 0, "elsewhere"
        if is_lasting(code) and (status == Status.HISTORY or code[0] in "QZ"):
            return code, 0, None
        return (code, _PAST, None) if status == Status.HISTORY else ("", 0, "elsewhere")
    if status >= Status.ABSENT:
        return "", 0, "denied"
    return {Status.FAMILY: relatives, Status.SCREENED: screening}.get(status, ""), _PAST / 2, "elsewhere"


def _add(findings: Findings, new: Finding) -> None:
    old = findings.coded.setdefault(new.code, new)
    if old is not new:
        best, other = (new, old) if new.log_odds > old.log_odds else (old, new)
        if other.whole or not best.whole:
            best.quotes, best.grounds = (
                (best.quotes + other.quotes)[:MAX_EVIDENCE],
                best.grounds + other.grounds,
            )
            best.times, best.stated = best.times + other.times, best.stated or other.stated
        findings.coded[new.code] = best


def _dismiss(
    findings: Findings,
    code: str,
    reason: Reason,
    instead: str | None = None,
    quotes: list[Quote] | None = None,
) -> None:
    found = findings.coded.pop(code)
    findings.dismissed[code] = Dismissal(reason, quotes or found.quotes, instead)


def _firm(findings: Findings) -> dict[str, Finding]:
    """The surest first."""
    ranked = sorted(findings.coded.values(), key=lambda each: -each.log_odds)
    return {each.code: each for each in ranked if each.whole and each.is_documented}


def _combine(findings: Findings) -> None:
    firm = _firm(findings)
    for first, second, made, replaced in combinations(firm):
        one, other = firm[first], firm[second]
        quotes = [one.quotes[0], other.quotes[0], *one.quotes[1:]]
        log_odds = max(one.log_odds, other.log_odds) + _COMBINED
        _add(findings, Finding(made, log_odds, quotes, one.grounds + other.grounds, one.stated))
        firm[made] = findings.coded[made]
        for code in [code for code in findings.coded if code.startswith(replaced) and code != made]:
            _dismiss(findings, code, "combined", made, quotes)
            firm.pop(code, None)
        for code, dismissal in findings.dismissed.items():
            if dismissal.reason == "combined" and dismissal.instead not in findings.coded:
                findings.dismissed[code] = dismissal._replace(instead=made)


def _drop_needless(findings: Findings, tree: CodeTree) -> None:
    firm = _firm(findings)
    for code, found in list(findings.coded.items()):
        better = [firm[other] for other in better_codes(code, firm, tree)]
        if better and code[0] == "R" and better[0].code[0] != "R":
            # Unless the diagnosis is stated as such, the symptom may have another cause.
            if stated := next((other for other in better if other.stated), None):
                _dismiss(findings, code, "symptom", stated.code)
            else:
                found.log_odds, found.explained = found.log_odds + _EXPLAINED, True
        elif better:
            better[0].log_odds = max(better[0].log_odds, found.log_odds)
            _dismiss(findings, code, "replaced", better[0].code)
        for needy, needed in _NEEDS.items():
            if code.startswith(needy) and not any(other.startswith(needed) for other in firm):
                found.log_odds = min(found.log_odds, 0) + _MISLAID
    for code in firm:
        if (past := history_codes(code)[0]) in findings.coded and past.startswith("Z85"):
            _dismiss(findings, past, "replaced", code)


def _set_trimester(findings: Findings, tree: CodeTree) -> None:
    weeks = next((int(code[3:]) for code in findings.coded if code.startswith("Z3A") and len(code) == 5), 0)
    for code in [code for code in findings.coded if weeks and code[0] == "O"]:
        dated = tree.in_trimester(code, _TRIMESTERS[(weeks >= 14) + (weeks >= 28)])
        if dated != code:
            _add(findings, msgspec.structs.replace(findings.coded.pop(code), code=dated))
