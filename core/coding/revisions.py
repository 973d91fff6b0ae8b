"""From a visit's record to the message that the coding agent publishes."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from core.coding import drift
from core.coding.checks import check
from core.coding.coder import Case, Coder
from core.coding.suggestions import grounds_of, suggest
from core.coding.visit_record import VisitRecord
from core.contracts import topics
from core.contracts.suggestions import MovedTo, Review, Suggestions
from core.engine.step import Outcome, encode


class Revision(NamedTuple):
    """`message` still lacks its suggestions and checks. A void or erased visit has no `case`."""

    message: Suggestions
    case: Case | None = None


class Revisions:
    def __init__(self, coder: Coder, version: str) -> None:
        self._coder, self._version = coder, version

    def of(self, visit: VisitRecord, id_: str, sequence: int) -> Revision:
        """It takes all that it needs from the record, which may change before `publish`."""
        message = self.erased(visit.key, id_, sequence).message
        message.partial, message.patient_id = visit.partial, visit.patient_id
        if visit.is_void:
            message.status = "void"
            message.moved_to = MovedTo(*_split(visit.moved_to)) if visit.moved_to else None
            return Revision(message)
        case = self._coder.case(visit)
        title = case.view.rules.catalogue.title
        message.unknown_items = sum([fact.unknown for fact in case.facts[1:]]) + visit.unread_items
        message.date, message.discharge_date, message.notes = visit.date, visit.discharge_date, visit.note_ids
        message.reviews = [
            Review(
                code,
                each.action,
                title(code),
                each.by,
                each.at,
                each.is_outdated(visit.partial or code in case.named),
            )
            for code, each in sorted(visit.reviews.items())
        ]
        return Revision(message, case)

    def erased(self, key: str, id_: str, sequence: int) -> Revision:
        return Revision(Suggestions(id_, self._version, *_split(key), sequence, "erased", False, 0, [], []))

    def grounds(self, visit: VisitRecord, codes: Collection[str]) -> dict[str, list[str]]:
        """`Review.grounds` for those of the codes that the text names, or that would be suggested if no
        review kept them away."""
        case = replace(self._coder.case(visit), reviews={})
        due = set(case.named)
        if not all(code in due or code in case.recorded for code in codes):
            due.update(each.code for each in suggest(self._coder, [case])[0])
        return {code: grounds_of(case, code) for code in codes if code in due}

    def signature(self, kind: str, row: Sequence[Any]) -> Hashable | None:
        return self._coder.signature(kind, row)

    def publish(self, revisions: Sequence[Revision], outcome: Outcome) -> None:
        self.complete(revisions)
        if cases := [case for _, case in revisions if case]:
            best = [drift.best_probability(message.suggestions) for message, case in revisions if case]
            outcome.absorb(Outcome(counts=drift.item_counts(cases), histograms=drift.histograms(cases, best)))
        for message, _ in revisions:
            key = f"{message.setting}:{message.txn}".encode()
            outcome.topic(topics.SUGGESTIONS).append((key, encode(message)))

    def complete(self, revisions: Sequence[Revision]) -> None:
        """Fill in each message's suggestions and checks."""
        if scored := [(message, case) for message, case in revisions if case]:
            cases = [case for _, case in scored]
            answers = zip(scored, suggest(self._coder, cases), check(self._coder, cases), strict=True)
            for (message, case), suggestions, checks in answers:
                message.suggestions, message.checks = suggestions, checks
                message.status = "scored" if case.has_evidence or suggestions else "no_evidence"

    def inspect(self, visit: VisitRecord) -> dict[str, Any]:
        revision = self.of(visit, "", 0)
        self.complete([revision])
        shown: dict[str, Any] = msgspec.to_builtins(revision.message)
        del shown["id"], shown["revision"], shown["merged_from"]
        facts = revision.case.facts[1:] if revision.case else []
        return shown | {
            "items": [{"item": fact.label, "known": not fact.unknown} for fact in facts if fact.label]
        }


def _split(key: str) -> tuple[Any, str]:
    setting, _, txn = key.partition(":")
    return setting, txn
