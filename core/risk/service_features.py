"""The features of prescriptions, procedures, specialties and stays, over the window."""

import numpy as np
from numpy.typing import NDArray

from core.history.histories import SETTINGS, Histories
from core.history.service_categories import service_stretch
from core.history.stays import INPATIENT, merge_stays
from core.ml.kernel import borrowing_kernel, kernel
from core.risk import columns
from core.risk.code_table import ServiceTable
from core.risk.encoding import Items, centred_age, count_group, count_item, log_count, room_for_items
from core.risk.rows import Rows
from core.risk.weekly import PHARMACY, Weekly, week_in_kernel

_EMERGENCY = SETTINGS.index("emergency")


@kernel
def count_services(
    histories: Histories,
    rows: Rows,
    weekly: Weekly,
    table: ServiceTable,
    kind_by_category: NDArray[np.int64],
    groups: int,
    window: int,
    features: NDArray[np.float64],
    first: int,
) -> Items:
    """Call it after `count_diagnoses`. Its own columns begin at `first`."""
    service_day, settings, code_starts = histories.service_day, histories.setting, histories.code_starts
    service_starts, words = histories.service_starts, histories.services
    edges, group_bits, _, category_of, kinds, _, _, _ = table
    claim_starts, claims = weekly.claim_starts, weekly.claims
    starts, items = np.zeros(len(features) + 1, np.int64), room_for_items(service_starts, weekly)
    item_of, end = np.full(len(kind_by_category), -1), 0
    for row in range(len(features)):
        as_of, hidden, hidden_kinds = rows.as_of[row], rows.hidden_groups[row], rows.hidden_kinds[row]
        last_week, stop, out = week_in_kernel(as_of), claim_starts[row + 1], features[row, first:]
        out[columns.SINCE_PRESCRIPTION] = out[columns.SINCE_EMERGENCY] = window
        out[columns.SINCE_DISCHARGE] = 7 * window
        filled = visits = emergencies = 0
        visited = diagnosed = admitted = False
        for position in range(claim_starts[row], stop):
            claim = claims[position]
            ago, setting = last_week - week_in_kernel(service_day[claim]), settings[claim]
            recent = ago < columns.RECENT_WEEKS
            for at in range(service_starts[claim], service_starts[claim + 1]):
                if words[at] < 0:
                    continue
                stretch = service_stretch(edges, words[at])
                if not (group_bits[stretch] & hidden or hidden_kinds >> kinds[stretch] & 1):
                    count_group(features, row, group_bits[stretch], groups, ago)
                    if category_of[stretch] >= 0:
                        end = count_item(items, item_of, starts[row], end, category_of[stretch], recent)
            filled += setting == PHARMACY
            visits += setting != PHARMACY
            visited |= setting != PHARMACY
            admitted |= setting == INPATIENT
            diagnosed |= code_starts[claim] < code_starts[claim + 1]
            if setting == _EMERGENCY:
                out[columns.SINCE_EMERGENCY], emergencies = ago, emergencies + 1
            # A day's prescriptions are counted after its last claim, since their order means nothing.
            if position + 1 == stop or service_day[claims[position + 1]] != service_day[claim]:
                if filled:
                    _count_prescriptions(out, filled, ago, visited, diagnosed)
                filled, visited = 0, False

        if admitted:
            for begun, ended in merge_stays(histories, claims[claim_starts[row] : stop]):
                out[columns.STAYS] += 1
                out[columns.STAY_DAYS] += ended - begun + 1
                out[columns.LAST_STAY_DAYS] = ended - begun + 1
                out[columns.SINCE_DISCHARGE] = max(as_of - ended, 0)
        starts[row + 1] = end
        for item in range(starts[row], end):
            out[columns.DIFFERENT_SERVICES + kind_by_category[items[item, 0]]] += 1
            if items[item, 0] < columns.COUNTED_SERVICES:
                out[columns.SERVICE_COUNTS + items[item, 0]] = items[item, 1]
        for column in range(columns.ANY_PRESCRIPTION):
            out[column] = log_count(out[column])
        age, refills = centred_age(features[row, columns.AGE]), out[columns.REFILLS]
        out[columns.ANY_PRESCRIPTION], out[columns.ANY_REFILL] = out[columns.PRESCRIPTIONS] > 0, refills > 0
        out[columns.REFILLS_A_DIAGNOSIS] = max(refills - features[row, columns.CATEGORIES], 0.0)
        out[columns.REFILLS_BY_AGE], out[columns.ANY_REFILL_BY_AGE] = refills * age, (refills > 0) * age
        out[columns.CLAIMS_BY_AGE] = features[row, columns.CLAIMS] * age / 2
        out[columns.EMERGENCY_SHARE] = 2 * emergencies / (visits + 1)
        gap, at = log_count(window) - features[row, columns.OBSERVED_WEEKS], columns.BY_GAP
        for column in columns.GENERAL_BY_GAP:
            out[at], at = gap * (age if column == columns.AGE else features[row, column]), at + 1
        for column in columns.SERVICES_BY_GAP:
            out[at], at = gap * out[column], at + 1
    return Items(starts, items)


@borrowing_kernel
def _count_prescriptions(
    out: NDArray[np.float64], filled: int, ago: int, visited: bool, diagnosed: bool
) -> None:
    """One day's, in order of day."""
    if not out[columns.PRESCRIPTIONS]:
        out[columns.SINCE_FIRST_PRESCRIPTION] = ago + 1
    out[columns.PRESCRIPTIONS] += filled
    out[columns.PRESCRIPTIONS_13] += filled * (ago < columns.RECENT_WEEKS)
    out[columns.PRESCRIPTION_WEEKS] += out[columns.SINCE_PRESCRIPTION] != ago
    out[columns.SINCE_PRESCRIPTION] = ago
    out[columns.REFILLS] += filled * (not visited)
    out[columns.UNEXPLAINED] += filled * (not diagnosed)
