"""Which claim an 837's replacement or void corrects.

Providers often put a patient's account number in CLM01, so a claim's id also holds its day of service. A
correction with the same number and day has the same id, and lands from any file. The others are matched
here, among the claims of a run.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from core.feeds.facts import Facts, Scratch
from core.feeds.records import Record, Refused, Remark, void_claim

_NO_ORIGINAL = Remark("X12 corrections with no original in these files; each lands on its number and day")
_MOVED = Remark("X12 corrections taken to change the day of the only claim with their number")
_DATELESS_VOID = "a void with no date of service: send it in one command with the one claim of its number"
# A claim for a day this long after a correction's is more likely the account's next visit than its original.
_TIME_TO_CORRECT = dt.timedelta(7)

_Place = tuple[str, dt.date]
"""A number and a day."""


class Bill(msgspec.Struct, array_like=True):
    """`series` is what makes a `number` unique: the provider, and the kind of bill."""

    patient_id: str
    series: str
    number: str
    day: dt.date | None
    version: int
    corrects: bool
    original: str
    """REF*F8, unless it repeats `number`. It may be the original's CLM01, or the payer's own number."""
    file: int
    position: str

    def claim_id(self, number: str, day: dt.date | None) -> str:
        return f"{self.series}:{day}:{number}"


_decode = msgspec.json.Decoder(Bill).decode


class Corrections:
    def __init__(self, scratch: Scratch) -> None:
        self._bills, self._corrected = Facts(scratch, "bills"), Facts(scratch, "corrected_accounts")

    def add(self, bill: Bill) -> None:
        account = f"{bill.patient_id}\n{bill.series}"
        self._bills.add(account, msgspec.json.encode(bill))
        if bill.corrects:
            self._corrected.add(account)

    def finish(self) -> Iterator[tuple[int, Record]]:
        """A void of each claim that was corrected under another id, with the number of its file."""
        for account, _ in self._corrected:
            history = _History()
            for bill in sorted(map(_decode, self._bills.of(account)), key=lambda bill: bill.version):
                for record in history.add(bill):
                    yield bill.file, record


class _History:
    """One patient's bills of one series, given in the order of their making."""

    def __init__(self) -> None:
        self._days: defaultdict[str, set[dt.date]] = defaultdict(set)
        self._successors: dict[str, _Place] = {}

    def add(self, bill: Bill) -> list[Record]:
        records = list(self._correct(bill)) if bill.corrects else []
        if bill.day:
            self._days[bill.number].add(bill.day)
            if bill.original:
                self._successors[bill.original] = bill.number, bill.day
        return records

    def _correct(self, bill: Bill) -> Iterator[Record]:
        exact = self._exact_match(bill)
        corrected = exact or self._only_match(bill)
        if bill.day and not exact:
            yield _MOVED if corrected else _NO_ORIGINAL
            corrected = corrected or (bill.original or bill.number, bill.day)
        if corrected is None:
            yield Refused(bill.position, _DATELESS_VOID)
        elif corrected != (bill.number, bill.day):
            self._days[corrected[0]].discard(corrected[1])
            yield void_claim(bill.position, bill.patient_id, bill.claim_id(*corrected), bill.version)

    def _exact_match(self, bill: Bill) -> _Place | None:
        if bill.day in self._days[bill.original]:
            return bill.original, bill.day
        if bill.original in self._successors:
            return self._successors[bill.original]
        return (bill.number, bill.day) if bill.day in self._days[bill.number] else None

    def _only_match(self, bill: Bill) -> _Place | None:
        """A number that serves for several days is an account's, and does not tell which is meant."""
        number = bill.original if self._days[bill.original] else bill.number
        days = self._days[number]
        if len(days) != 1:
            return None
        [day] = days
        return None if bill.day and day - bill.day >= _TIME_TO_CORRECT else (number, day)
