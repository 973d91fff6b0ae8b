"""Makes memos, moves them on, and shows what they hold. `core.history.scorers` has their contract."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.history.days import NO_DAY, date_of, first_day_of, week_of
from core.history.histories import SEXES, Histories
from core.history.scorers import Memos
from core.ml.kernel import kernel
from core.risk import memo_format
from core.risk.defects import Automata, forward_states
from core.risk.encoder import Encoder
from core.risk.memo_format import (
    MemoIndex,
    Section,
    join_sections,
    read_numbers,
    read_varint,
    restore_mask,
    shorten_mask,
    unzigzag,
    zigzag,
)
from core.risk.outcomes import find_outcomes
from core.risk.rows import Rows
from core.risk.weekly import AFRESH, Extent, Weekly, checksum, monday_text, read_weeks, week_in_kernel

_HAS_CLAIM = 1 << 62


def update_memos(
    encoder: Encoder,
    automata: Sequence[Automata],
    memos: Memos,
    histories: Histories,
    patients: NDArray[np.int64],
    since_day: NDArray[np.int32],
    before_day: NDArray[np.int32],
) -> Memos:
    """Keeps what the memos hold of the weeks before `since_day`, and reads the later ones from the claims.

    A model with a window caches findings alone, since it never reads an older week.
    """
    before = week_of(before_day).astype(np.int64)
    if (first_day_of(week_of(before_day)) != before_day).any():
        raise ValueError("a memo is settled on a Monday")
    index = MemoIndex.of(memos, len(automata))
    claims_from = np.minimum(np.minimum(week_of(since_day), before), index.fields[:, memo_format.SETTLED])
    histories = histories._replace(received_day=np.full_like(histories.received_day, NO_DAY))
    rows = Rows.whole(patients, (before_day - 1).astype(np.int32))
    tables, groups = (encoder.table, encoder.services), len(encoder.groups)
    outcome_day, findings, _ = find_outcomes(
        histories, patients, rows.as_of, index, claims_from, *tables, encoder.rules, len(automata), 0
    )
    first, extent = _extent(histories, patients, index.fields, claims_from, before, encoder.whole_history)
    weekly = read_weeks(histories, rows, index, extent, *tables, groups, 0, _HAS_CLAIM)
    head, old_masks_end, masks = _head_and_masks(
        histories, patients, index, weekly, first, claims_from, before, groups
    )
    has_weeks, sex = first < before, histories.sex[patients]
    states = [
        forward_states(weekly, index, own, target, sex, np.flatnonzero(has_weeks & (days == NO_DAY)))
        for target, (own, days) in enumerate(zip(automata, outcome_day.T, strict=True))
    ]
    old_masks = Memos(index.data, index.fields[:, memo_format.MASKS].copy(), old_masks_end)
    is_kept = has_weeks | (findings.starts[1:] > findings.starts[:-1])
    return join_sections([head, findings, *states, masks], is_kept, old_masks)


@kernel
def _extent(
    histories: Histories,
    patients: NDArray[np.int64],
    fields: NDArray[np.int64],
    claims_from: NDArray[np.int64],
    before: NDArray[np.int64],
    whole_history: bool,
) -> tuple[NDArray[np.int64], Extent]:
    """The first claim's week, and the weeks to read: only the new ones, where the states can be resumed."""
    first, first_week, resume_at = before.copy(), before.copy(), np.full(len(before), AFRESH, np.int64)
    for row in range(len(before) if whole_history else 0):
        patient, settled = patients[row], fields[row, memo_format.SETTLED]
        if fields[row, memo_format.FIRST] >= claims_from[row]:
            for claim in range(histories.claim_starts[patient], histories.claim_starts[patient + 1]):
                week = week_in_kernel(histories.service_day[claim])
                if week >= claims_from[row]:
                    first[row] = first_week[row] = min(week, before[row])
                    break
            continue
        first[row] = first_week[row] = fields[row, memo_format.FIRST]
        begin, end = histories.span_starts[patient], histories.span_starts[patient + 1]
        first_days, last_days = histories.span_first_day[begin:end], histories.span_last_day[begin:end]
        found = checksum(histories.sex[patient], first_days, last_days, first[row], settled)
        if claims_from[row] == settled and found == fields[row, memo_format.CHECKSUM]:
            first_week[row], resume_at[row] = settled, 0
    return first, Extent(first_week, claims_from, resume_at)


@kernel
def _head_and_masks(
    histories: Histories,
    patients: NDArray[np.int64],
    memos: MemoIndex,
    weekly: Weekly,
    first: NDArray[np.int64],
    claims_from: NDArray[np.int64],
    before: NDArray[np.int64],
    groups: int,
) -> tuple[Section, NDArray[np.int64], Section]:
    """The heads, where the old masks that stay end, and the new ones. Also takes the marks off the masks."""
    starts, masks, (data, fields) = weekly.starts, weekly.masks, memos
    head, old_end = np.empty((len(before), memo_format.FINDINGS), np.int64), np.empty_like(before)
    numbers, number_starts, written = np.empty(2 * len(masks), np.int64), np.zeros(len(starts), np.int64), 0
    for row, patient in enumerate(patients):
        previous, old_end[row] = fields[row, memo_format.FIRST], fields[row, memo_format.MASKS]
        if previous + fields[row, memo_format.SPAN] < claims_from[row]:
            previous, old_end[row] = (
                previous + fields[row, memo_format.SPAN],
                fields[row, memo_format.MASKS_END],
            )
        while old_end[row] < fields[row, memo_format.MASKS_END]:
            gap, number_at = read_varint(data, old_end[row])
            if previous + gap >= claims_from[row]:
                break
            previous, old_end[row] = previous + gap, read_varint(data, number_at)[1]
        if old_end[row] == fields[row, memo_format.MASKS]:
            previous = first[row]
        observed = fields[row, memo_format.OBSERVED] if weekly.resume_at[row] >= 0 else 0
        for at in range(starts[row], starts[row + 1]):
            observed += masks[at] >= 0
            if masks[at] >= _HAS_CLAIM:
                masks[at] -= _HAS_CLAIM
                week = before[row] - starts[row + 1] + at
                if week >= claims_from[row]:
                    numbers[written], numbers[written + 1] = week - previous, shorten_mask(masks[at], groups)
                    written, previous = written + 2, week
        number_starts[row + 1] = written
        begin, end = histories.span_starts[patient], histories.span_starts[patient + 1]
        first_days, last_days = histories.span_first_day[begin:end], histories.span_last_day[begin:end]
        head[row, memo_format.SETTLED], head[row, memo_format.FIRST] = zigzag(before[row]), zigzag(first[row])
        head[row, memo_format.SPAN], head[row, memo_format.OBSERVED] = previous - first[row], observed
        head[row, memo_format.CHECKSUM] = checksum(
            histories.sex[patient], first_days, last_days, first[row], before[row]
        )
    heads = Section(head.ravel(), np.arange(len(starts)) * head.shape[1])
    return heads, old_end, Section(numbers, number_starts)


def describe_memo(encoder: Encoder, automata: Sequence[Automata], memo: bytes) -> dict[str, Any]:
    """`encodings` has each `week` with a claim: its `groups` with a 1, and the symbol of the `others`.

    `automata` has, for each target that is not diagnosed, a `group`'s `control` and `case` forward states.
    Each is a `state`, and the cost in `bits` of the weeks that led to it.
    """
    if not memo:
        return {"settled_before": None, "observed_weeks": 0, "encodings": [], "findings": [], "automata": {}}
    data, (fields,) = MemoIndex.of(Memos.of([memo]), len(automata))
    groups, week, encodings = list(encoder.groups), int(fields[memo_format.FIRST]), []

    def pairs(column: int) -> list[list[int]]:
        return list(read_numbers(data, fields[column], fields[column + 1]).reshape(-1, 2).tolist())

    for gap, number in pairs(memo_format.MASKS):
        week, mask = week + gap, restore_mask(number, len(groups))
        ones = [group for bit, group in enumerate(groups) if mask >> bit & 1]
        encodings.append({"week": monday_text(week), "groups": ones, "others": 2 if mask else 0})
    findings = [
        {
            "target": encoder.targets[number >> 1].name,
            "date": date_of(unzigzag(day)).isoformat(),
            "diagnosed": bool(number & 1),
        }
        for day, number in pairs(memo_format.FINDINGS)
    ]
    sex = int(fields[memo_format.CHECKSUM]) % len(SEXES)
    return {
        "settled_before": monday_text(fields[memo_format.SETTLED]),
        "observed_weeks": int(fields[memo_format.OBSERVED]),
        "encodings": encodings,
        "findings": findings,
        "automata": {
            target.name: _states(own, sex, groups, read_numbers(data, at, len(data)))
            for target, own, at in zip(encoder.targets, automata, fields[memo_format.STATES :], strict=True)
            if at
        },
    }


def _states(automata: Automata, sex: int, groups: list[str], numbers: NDArray[np.int64]) -> list[Any]:
    sizes = np.diff(automata.bank.first_state[automata.first_by_sex[sex] :])[: 2 * len(groups)]
    steps, states = np.divmod(numbers[: len(sizes)], sizes)
    costs = np.cumsum(list(map(unzigzag, steps))) * automata.bank.quantum
    own = [
        {"state": state, "bits": bits} for state, bits in zip(states.tolist(), costs.tolist(), strict=True)
    ]
    return [
        {"group": group, "control": own[2 * at], "case": own[2 * at + 1]} for at, group in enumerate(groups)
    ]
