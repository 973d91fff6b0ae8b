"""When a patient's claims show a target: the day of a diagnosis, or the days of an event that recurs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.history.days import NEVER, NO_DAY, first_day_of
from core.history.histories import SETTINGS, Histories
from core.history.service_categories import PROCEDURE, SPECIALTY, service_stretch
from core.history.stays import INPATIENT, claim_period, find_stays
from core.ml.kernel import inline_kernel, kernel
from core.risk import memo_format
from core.risk.code_table import CodeTable, ServiceTable, stretch_of
from core.risk.memo_format import MemoIndex, Section, read_varint, unzigzag_in_kernel, zigzag
from core.risk.sequence_features import lowest_bit
from core.risk.targets import DAYS_FOR_TWO_CLAIMS, READMISSION_DAYS, Target
from core.risk.weekly import week_in_kernel

_WEEKS_OF_A_LONG_STAY = 8

monday_in_kernel = inline_kernel(first_day_of)


class Rules(NamedTuple):
    """After the number of targets, each has a bit for the targets that it holds for."""

    targets: int
    by_setting: NDArray[np.int64]
    any_claim: int
    count_tests: int
    two_claims: int
    recurs: int
    readmission: int

    @classmethod
    def of(cls, targets: Sequence[Target]) -> "Rules":
        def bits(holds: Callable[[Target], object]) -> int:
            return sum(1 << bit for bit, target in enumerate(targets) if holds(target))

        by_setting = [
            sum(1 << bit for bit, target in enumerate(targets) if setting in (target.settings or SETTINGS))
            for setting in SETTINGS
        ]
        return cls(
            len(targets),
            np.array(by_setting, np.int64),
            bits(lambda target: not target.codes),
            bits(lambda target: target.count_tests),
            bits(lambda target: target.min_claims > 1),
            bits(lambda target: target.recurs),
            bits(lambda target: target.readmission),
        )


@kernel
def _targets_shown(
    words: NDArray[np.int64], setting: int, by_diagnoses: int, services: ServiceTable, rules: Rules
) -> int:
    """Of one claim. A diagnosis on a claim for tests alone may be the one that they rule out."""
    by_services, procedures, tests, by_laboratory = 0, 0, 0, False
    for word in words:
        if word >= 0:
            stretch = service_stretch(services.edges, word)
            by_services |= services.targets[stretch]
            if services.kind[stretch] == PROCEDURE:
                procedures, tests = procedures + 1, tests + services.is_test[stretch]
            by_laboratory |= services.kind[stretch] == SPECIALTY and services.is_test[stretch]
    excluded = (by_diagnoses | by_services) >> rules.targets
    if setting != INPATIENT and (by_laboratory or 0 < procedures == tests):
        by_diagnoses &= rules.count_tests
    return int((by_diagnoses | by_services | rules.any_claim) & rules.by_setting[setting] & ~excluded)


@kernel
def _begins_excluded(
    histories: Histories,
    patient: int,
    first_day: int,
    since: int,
    known_by: int,
    table: CodeTable,
    services: ServiceTable,
    bit: int,
) -> bool:
    """Whether a claim from a stay's first day has a code with this bit, among those that `find_stays` reads.

    Later claims do not say why it began: a stroke is an admission, though rehabilitation follows at once.
    """
    code_starts, service_starts, found = histories.code_starts, histories.service_starts, 0
    for claim in range(histories.claim_starts[patient], histories.claim_starts[patient + 1]):
        day = histories.service_day[claim]
        if (
            histories.setting[claim] == INPATIENT
            and since <= day
            and max(day, histories.received_day[claim]) <= known_by
            and claim_period(day, histories.admission_day[claim], histories.discharge_day[claim])[0]
            == first_day
        ):
            for at in range(code_starts[claim], code_starts[claim + 1]):
                found |= table.targets[stretch_of(table.edges, table.first_stretch, histories.codes[at])]
            for at in range(service_starts[claim], service_starts[claim + 1]):
                if histories.services[at] >= 0:
                    found |= services.targets[service_stretch(services.edges, histories.services[at])]
    return found >> bit & 1 != 0


@kernel
def _stay_begun(stays: NDArray[np.int64], day: int, as_readmission: bool) -> int:
    """The first day of the stay that holds this day. NO_DAY if it must be a readmission and is none."""
    at = len(stays) - 1
    while stays[at, 0] > day:
        at -= 1
    if as_readmission and (at == 0 or stays[at, 0] - stays[at - 1, 1] > READMISSION_DAYS):
        return NO_DAY
    return int(stays[at, 0])


@kernel
def find_outcomes(
    histories: Histories,
    patients: NDArray[np.int64],
    as_of: NDArray[np.int32],
    memos: MemoIndex,
    claims_from: NDArray[np.int64],
    table: CodeTable,
    services: ServiceTable,
    rules: Rules,
    targets: int,
    window: int,
) -> tuple[NDArray[np.int32], Section, NDArray[np.int64]]:
    """Rows by targets: the day of diagnosis, or of the latest event in the window; or NO_DAY.

    Weeks before `claims_from` come from the memos. Also gives the findings, as a memo holds them, and the
    events that are not the latest, as `RiskScores.earlier_events`.
    """
    service_day, received_day, settings = histories.service_day, histories.received_day, histories.setting
    code_starts, codes, service_starts = histories.code_starts, histories.codes, histories.service_starts
    edges, first_stretch, _, target_bits, _ = table
    by_setting, (data, fields) = rules.by_setting, memos
    outcome, last_shown = np.full((len(patients), targets), NO_DAY, np.int32), np.empty(targets, np.int64)
    findings, finding_starts = [0][:0], np.zeros(len(patients) + 1, np.int64)
    earlier, no_stays = [0][:0], np.empty((0, 2), np.int64)
    for row in range(len(patients)):
        patient, stays, undiagnosed = patients[row], no_stays, -1
        unsettled = monday_in_kernel(claims_from[row])
        in_view = monday_in_kernel(week_in_kernel(as_of[row]) - window + 1)
        # A stay that seems to begin before this may be the rest of one whose first claims are out of view.
        stays_from = in_view + 7 * min(_WEEKS_OF_A_LONG_STAY, window // 4)
        last_shown[:] = NO_DAY
        at = fields[row, memo_format.FINDINGS]
        while at < fields[row, memo_format.FINDINGS_END]:
            coded_day, at = read_varint(data, at)
            number, at = read_varint(data, at)
            day = unzigzag_in_kernel(coded_day)
            if day < unsettled:
                findings.append(coded_day)
                findings.append(number)
                last_shown[number >> 1] = day
                if number & 1:
                    outcome[row, number >> 1] = day
                    undiagnosed &= ~(1 << (number >> 1))

        for claim in range(histories.claim_starts[patient], histories.claim_starts[patient + 1]):
            day, setting = int(service_day[claim]), settings[claim]
            wanted = (undiagnosed & ~rules.recurs) * (day >= unsettled) | rules.recurs * (day >= in_view)
            if not wanted or max(day, received_day[claim]) > as_of[row]:
                continue
            shown = 0
            for at in range(code_starts[claim], code_starts[claim + 1]):
                shown |= target_bits[stretch_of(edges, first_stretch, codes[at])]
            if not (services.any_in_targets or (shown | rules.any_claim) & by_setting[setting] & wanted):
                continue
            words = histories.services[service_starts[claim] : service_starts[claim + 1]]
            shown = _targets_shown(words, setting, shown, services, rules) & wanted
            while shown:
                target = lowest_bit(shown)
                shown &= shown - 1
                if rules.recurs >> target & 1:
                    event = day
                    if setting == INPATIENT:
                        stays = stays if len(stays) else find_stays(histories, patient, in_view, as_of[row])
                        begun = claim_period(
                            day, histories.admission_day[claim], histories.discharge_day[claim]
                        )[0]
                        event = _stay_begun(stays, begun, rules.readmission >> target & 1 != 0)
                        if (
                            event < stays_from
                            or event == outcome[row, target]
                            or _begins_excluded(
                                histories,
                                patient,
                                event,
                                in_view,
                                as_of[row],
                                table,
                                services,
                                targets + target,
                            )
                        ):
                            continue
                    if outcome[row, target] not in (NO_DAY, event):
                        earlier.extend((row, target, min(int(outcome[row, target]), event)))
                    outcome[row, target] = max(outcome[row, target], event)
                    continue
                gap = day - last_shown[target]
                enough = not rules.two_claims >> target & 1 or setting == INPATIENT
                if enough or gap:
                    diagnosed = enough or gap <= DAYS_FOR_TWO_CLAIMS
                    findings.append(zigzag(day))
                    findings.append(2 * target + diagnosed)
                    last_shown[target] = day
                    if diagnosed:
                        outcome[row, target] = day
                        undiagnosed &= ~(1 << target)
        finding_starts[row + 1] = len(findings)
    return outcome, Section(np.array(findings), finding_starts), np.array(earlier).reshape(-1, 3)


@kernel
def find_events(
    histories: Histories, table: CodeTable, services: ServiceTable, rules: Rules, target: int
) -> NDArray[np.int64]:
    """Every occurrence of a target that recurs, as `(patient << 32) + day`, unsorted and with repeats."""
    code_starts, codes, service_starts = histories.code_starts, histories.codes, histories.service_starts
    edges, first_stretch, _, target_bits, _ = table
    events, no_stays = [0][:0], np.empty((0, 2), np.int64)
    for patient in range(len(histories.sex)):
        stays = no_stays
        for claim in range(histories.claim_starts[patient], histories.claim_starts[patient + 1]):
            day, setting, shown = int(histories.service_day[claim]), histories.setting[claim], 0
            if not rules.by_setting[setting] >> target & 1:
                continue
            for at in range(code_starts[claim], code_starts[claim + 1]):
                shown |= target_bits[stretch_of(edges, first_stretch, codes[at])]
            words = histories.services[service_starts[claim] : service_starts[claim + 1]]
            if not _targets_shown(words, setting, shown, services, rules) >> target & 1:
                continue
            if setting == INPATIENT:
                stays = stays if len(stays) else find_stays(histories, patient, NO_DAY, NEVER)
                begun = claim_period(day, histories.admission_day[claim], histories.discharge_day[claim])[0]
                day = _stay_begun(stays, begun, rules.readmission >> target & 1 != 0)
                if _begins_excluded(
                    histories, patient, day, NO_DAY, NEVER, table, services, rules.targets + target
                ):
                    continue
            if day != NO_DAY:
                events.append((patient << 32) + day)
    return np.array(events)
