"""Histories straight from events, with no state: the plain statement of what the stream must equal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from core.contracts.claims import Claim, Member, Rescore
from core.contracts.control import Erase
from core.history.codes import UNREADABLE, pack_code
from core.history.days import NEVER, NO_DAY, day_of
from core.history.histories import SETTINGS, Histories, Population
from core.history.members import SEX_NUMBERS, merge_spans
from core.history.services import distinct_services
from core.ml.ragged import starts_of

Record = TypeVar("Record", Claim, Member)


def last_service_days(histories):
    return np.array(
        [own.max(initial=NO_DAY) for own in np.split(histories.service_day, histories.claim_starts[1:-1])]
    )


def pack_services(procedures, drugs, specialty):
    return [word for words in distinct_services(tuple(procedures), tuple(drugs), specialty) for word in words]


def from_scratch(events: Iterable[object]) -> tuple[Population, NDArray[np.int32]]:
    """Each patient's final history and `as_of` day. The events must be ones that the stream accepts.

    Unlike the stream it keeps received days, and a model leaves out claims received after `as_of`.
    """
    members: dict[str, Member] = {}
    claims: dict[str, dict[str, Claim]] = defaultdict(dict)
    rescored: dict[str, int] = defaultdict(lambda: NO_DAY)
    erased = set()
    for event in events:
        if isinstance(event, Member):
            _keep_winner(members, event.patient_id, event)
        elif isinstance(event, Claim):
            _keep_winner(claims[event.patient_id], event.claim_id, event)
        elif isinstance(event, Rescore):
            rescored[event.patient_id] = max(rescored[event.patient_id], day_of(event.as_of))
        elif isinstance(event, Erase):
            erased.add(event.patient_id)

    ids = sorted({*members, *claims, *rescored} - erased)
    live_members = {id_: member for id_, member in members.items() if member.status == "active"}
    histories = _histories(
        [live_members.get(id_) or Member(patient_id=id_) for id_ in ids],
        [_live_in_order(claims[id_].values()) for id_ in ids],
    )
    as_of = np.maximum(last_service_days(histories), np.array([rescored[id_] for id_ in ids], np.int32))
    return Population(ids, histories), as_of


def _keep_winner(winners: dict[str, Record], key: str, record: Record) -> None:
    held = winners.get(key)
    if held is None or (record.version, record.status == "void") >= (held.version, held.status == "void"):
        winners[key] = record


def _live_in_order(claims: Iterable[Claim]) -> list[Claim]:
    return sorted((c for c in claims if c.status == "active"), key=lambda claim: day_of(claim.service_date))


def _stated(own: int, unknown: int, on_claims: Iterable[tuple[Claim, int]]) -> int:
    """What the member record says, or else the latest claim that says anything."""
    dated = [(day_of(claim.service_date), value) for claim, value in on_claims if value != unknown]
    return max(dated)[1] if own == unknown and dated else own


def _spans(member: Member) -> list[tuple[int, int]]:
    return merge_spans((day_of(span.start), day_of(span.end, NEVER)) for span in member.coverage)


def _codes(claim: Claim) -> list[int]:
    if claim.system == "other":
        return [UNREADABLE]
    packed = (pack_code(claim.system, text) for text in claim.codes if claim.system)
    return [code for code in dict.fromkeys(packed) if code is not None]


def _histories(members: Sequence[Member], ledgers: Sequence[list[Claim]]) -> Histories:
    patients = list(zip(members, ledgers, strict=True))
    sexes = [_stated(SEX_NUMBERS[m.sex], 0, ((c, SEX_NUMBERS[c.sex]) for c in own)) for m, own in patients]
    births = [
        _stated(day_of(m.birth_date), NO_DAY, ((c, day_of(c.birth_date)) for c in own)) for m, own in patients
    ]
    spans = [_spans(m) or [(day_of(c.service_date), NEVER) for c in own[:1]] for m, own in patients]
    attributes = [orjson.dumps(m.attributes) if m.attributes else b"" for m in members]
    claims = [claim for ledger in ledgers for claim in ledger]
    codes = [_codes(claim) for claim in claims]
    services = [pack_services(c.procedures, c.drugs, c.specialty) for c in claims]
    return Histories(
        sex=np.array(sexes, np.uint8),
        birth_day=np.array(births, np.int32),
        death_day=np.array([day_of(member.death_date, NEVER) for member in members], np.int32),
        span_starts=starts_of([len(own) for own in spans]),
        span_first_day=np.array([first for own in spans for first, _ in own], np.int32),
        span_last_day=np.array([last for own in spans for _, last in own], np.int32),
        attribute_starts=starts_of([len(text) for text in attributes]),
        attribute_bytes=np.frombuffer(bytearray().join(attributes), np.uint8),
        claim_starts=starts_of([len(ledger) for ledger in ledgers]),
        service_day=np.array([day_of(claim.service_date) for claim in claims], np.int32),
        received_day=np.array([day_of(claim.received_date) for claim in claims], np.int32),
        setting=np.array([SETTINGS.index(claim.setting) for claim in claims], np.uint8),
        paid=np.array([np.nan if c.paid is None else round(c.paid * 100) / 100 for c in claims], np.float64),
        code_starts=starts_of([len(own) for own in codes]),
        codes=np.array([code for own in codes for code in own], np.int64),
        service_starts=starts_of([len(own) for own in services]),
        services=np.array([word for own in services for word in own], np.int64),
        admission_day=np.array([day_of(claim.admission_date) for claim in claims], np.int32),
        discharge_day=np.array([day_of(claim.discharge_date) for claim in claims], np.int32),
    )
