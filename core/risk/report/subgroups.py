"""Who was measured, and how the model does for each sex, age and lead time."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.history.code_sets import CodeSet
from core.history.histories import SETTINGS
from core.ml.report import Column, Table
from core.ml.report.verdict import MIN_SENSITIVITY, Estimate, GroupCheck
from core.risk.targets import Target
from core.risk.training.evidence import Evidence
from core.risk.training.metrics import Ranking, auc, estimate, rate, resample

_ADULT = 19
_DRAWS = 100
_MIN_CASES = 10
_MIN_AUC, _MIN_LEAD = 0.55, 0.005
_MAX_MISCALIBRATION = 2.0

Members = dict[str, NDArray[np.bool_]]


def cohort_table(evidence: Evidence) -> Table:
    steps, target = evidence.cohort_steps, evidence.target
    rows: list[tuple[Any, ...]] = [(steps[0][0], steps[0][1], "", steps[0][2], "")]
    for (_, patients_before, before), (step, patients, moments) in pairwise(steps[:-1]):
        rows.append((step, patients, patients_before - patients, moments, before - moments))
    examples = evidence.examples
    rows += [
        (steps[-1][0], steps[-1][1], "", steps[-1][2], ""),
        ("Measured here", len(np.unique(examples.patient)), "", len(examples.label), ""),
        ("Of those, cases", examples.case_patients, "", int(examples.label.sum()), ""),
    ]
    return Table(
        "Cohort",
        ["Step", "Patients", "Patients left out", "Moments", "Moments left out"],
        rows,
        _definition(target) + _exclusions(target),
    )


def _listed(codes: CodeSet) -> str:
    return "; ".join(f"{system} {', '.join(terms[:20])}" for system, terms in codes.items())


def _exclusions(target: Target) -> str:
    stays = ", nor does a stay that begins with one" * (
        target.recurs and "inpatient" in (target.settings or SETTINGS)
    )
    return f" A claim with one of these does not count{stays}: {_listed(target.exclude)}." * bool(
        target.exclude
    )


def _definition(target: Target) -> str:
    claim = f"a claim ({'; '.join(filter(None, [' or '.join(target.settings), _listed(target.codes)]))})"
    if target.readmission:
        return (
            f"A case has a stay that begins after the moment, and within 30 days of a discharge, by {claim}."
        )
    within = f"within {target.horizon_text} after the moment"
    if target.recurs:
        return f"A case has {claim} {within}, whatever came before."
    rule = ", on two days within two years or on one stay" * (target.min_claims > 1)
    tests = "" if target.count_tests else " A claim for tests alone makes no diagnosis."
    return (
        f"A case first has {claim}{rule}, {within}. That is the first on record, which may be long after the "
        f"onset.{tests}"
    )


class _Group(NamedTuple):
    """Its fields are a table's columns, up to its `lead` over age and sex. With few cases it has no AUC."""

    patients: int
    moments: int
    cases: int
    prevalence: Estimate
    mean_risk: float
    caught: int
    sensitivity: Estimate
    auc: Estimate | None = None
    code_counts: float | None = None
    age_and_sex: float | None = None
    lead: Estimate | None = None

    @property
    def cells(self) -> tuple[Any, ...]:
        return self[:-1]


_CATCH_COLUMNS = (
    Column("Cases flagged"),
    Column("Sensitivity", "{:.1%}", "flagged ÷ case moments"),
    Column("AUC", "{:.3f}"),
    Column("AUC of code counts", "{:.3f}"),
    Column("AUC of age and sex", "{:.3f}"),
)
_GROUP_COLUMNS = (
    *map(Column, ("Group", "Patients", "Moments", "Case moments")),
    Column("Prevalence", "{:.2%}", "case moments ÷ moments"),
    Column("Mean risk", "{:.2%}"),
    *_CATCH_COLUMNS,
)


class Subgroups:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        tables = {"sex": _sexes(evidence), "age at scoring": _ages(evidence)}
        for name, labels in evidence.subgroups.items():
            own = {f"{name}: {label}": labels == label for label in sorted(set(labels))}
            tables[name] = tables.get(name, {}) | own
        self._tables = {
            title: {label: _measure(evidence, member) for label, member in members.items() if member.any()}
            for title, members in (tables.items() if evidence.measurable else ())
        }

    def checks(self, sensitivity: float) -> list[GroupCheck]:
        """`sensitivity` is that of everyone."""
        groups = {label: group for table in self._tables.values() for label, group in table.items()}
        leads = {label: group.lead for label, group in groups.items() if group.lead}
        caught = {label: group.sensitivity for label, group in groups.items() if group.auc}
        ratios = {
            label: (share / risk, low / risk, high / risk)
            for label in caught
            for (share, low, high), risk in [(groups[label].prevalence, max(groups[label].mean_risk, 1e-9))]
        }
        overall = self._evidence.aucs
        lead = overall["model"] - overall.get("age_and_sex", np.nan)
        limits = 1 / _MAX_MISCALIBRATION, _MAX_MISCALIBRATION
        return [
            *(_auc_check(title, table) for title, table in self._tables.items()),
            GroupCheck("The lead in AUC over age and sex", leads, lead, _MIN_LEAD, format="{:+.3f}"),
            GroupCheck("Sensitivity", caught, sensitivity, MIN_SENSITIVITY),
            GroupCheck("Prevalence ÷ mean risk", ratios, 1, *limits, "{:.1f}", "ideally"),
        ]

    def tables(self) -> list[Table]:
        note = (
            f"Flags are at the model's threshold. A group in which under {_MIN_CASES} patients became cases "
            "has no AUC, and is not judged. A patient can be in two age groups. Age tells little within one, "
            "so its AUC is often below everyone's."
        )
        tables = [
            Table(
                f"By {title}",
                _GROUP_COLUMNS,
                [(label, *group.cells) for label, group in groups.items()],
                note,
            )
            for title, groups in self._tables.items()
        ]
        return [*tables, _lead_time_table(self._evidence)]


def _auc_check(title: str, groups: dict[str, _Group]) -> GroupCheck:
    """Beside the table's own mean. Everyone's AUC also gains from what sets the groups apart, such as age."""
    aucs = {label: group.auc for label, group in groups.items() if group.auc}
    cases = [groups[label].cases for label in aucs]
    mean = float(np.average([own[0] for own in aucs.values()], weights=cases)) if aucs else np.nan
    return GroupCheck("AUC", aucs, mean, _MIN_AUC, format="{:.3f}", basis=f"on average by {title}")


def _measure(evidence: Evidence, member: NDArray[np.bool_]) -> _Group:
    examples, risks = evidence.examples.take(member), evidence.risks["model"][member]
    labels, patients = examples.label, examples.patient
    caught = risks[labels] >= evidence.threshold
    group = _Group(
        len(np.unique(patients)),
        len(labels),
        len(caught),
        rate(labels, patients),
        float(risks.mean()),
        int(caught.sum()),
        rate(caught, patients[labels]),
    )
    if examples.case_patients < _MIN_CASES:
        return group
    names = [name for name in ("model", "age_and_sex") if name in evidence.risks]
    rankings = [Ranking(labels, evidence.risks[name][member]) for name in names]
    own, *plain = (np.array([each.auc for each in draws]) for draws in resample(patients, rankings, _DRAWS))
    if not plain:
        return group._replace(auc=estimate(own))
    counts = auc(labels, evidence.risks["code_counts"][member])
    return group._replace(
        auc=estimate(own), code_counts=counts, age_and_sex=plain[0][0], lead=estimate(own - plain[0])
    )


def _sexes(evidence: Evidence) -> Members:
    return {label: evidence.sexes == sex for label, sex in (("Female", 1), ("Male", 2), ("Sex unknown", 0))}


def _ages(evidence: Evidence) -> Members:
    """By year where all are children, and else by decade."""
    ages = np.nan_to_num(evidence.ages, nan=-1).astype(np.int64)
    oldest = ages.max(initial=-1)
    step = 1 if oldest < _ADULT else 10
    return {
        f"Age {low}" + f" to {low + step - 1}" * (step > 1): (low <= ages) & (ages < low + step)
        for low in range(0, oldest + 1, step)
    } | {"Age unknown": ages < 0}


def _lead_time_table(evidence: Evidence) -> Table:
    examples, horizon = evidence.examples, -(-evidence.target.horizon_days // 7)
    weeks = -(-examples.lead_days // 7)
    rows = []
    for low, high in pairwise(sorted({0, horizon // 13, horizon // 4, horizon // 2, horizon})):
        group = _measure(evidence, ~examples.label | ((low < weeks) & (weeks <= high)))
        rows.append((f"{low + 1} to {high} weeks", group.cases, *group.cells[-len(_CATCH_COLUMNS) :]))
    return Table(
        "By lead time",
        ["Event in" if evidence.target.recurs else "Diagnosed in", "Case moments", *_CATCH_COLUMNS],
        rows,
        "Cases whose outcome came this long after the moment, against all controls.",
    )
