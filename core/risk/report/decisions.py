"""Whether the risks can be taken at face value, and what alerting on them would bring."""

from typing import Any, NamedTuple

import numpy as np

from core.ml.report import Column, Figure, Line, LineChart, Table
from core.ml.report.verdict import MIN_SENSITIVITY, Estimate
from core.risk.report.discrimination import LABELS
from core.risk.training.evidence import Evidence
from core.risk.training.metrics import rate
from core.risk.training.one_target import MIN_CASES

_FLAGGED_SHARES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_MAX_FLAGGED_SHARE = 1 / 3
_CALIBRATION_CUTS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def calibration_chart(evidence: Evidence) -> LineChart:
    risks, examples = evidence.risks["model"], evidence.examples
    bands = np.searchsorted(np.quantile(risks, _CALIBRATION_CUTS), risks)
    members = [bands == each for each in np.unique(bands)]
    predicted = [float(risks[member].mean()) for member in members]
    observed, low, high = np.array([rate(examples.label[each], examples.patient[each]) for each in members]).T
    ideal = [0, max(predicted)]
    return LineChart(
        "Calibration",
        "Predicted risk",
        "Prevalence",
        [
            Line("This model", predicted, observed, low, high, "points"),
            Line("Ideal", ideal, ideal, style="reference"),
        ],
        "{:.1%}",
        "{:.1%}",
        note=f"Over all {len(risks):,} moments, the mean risk is {risks.mean():.2%} and the prevalence "
        f"{examples.label.mean():.2%}.",
    )


def net_benefit_chart(evidence: Evidence) -> LineChart:
    labels = evidence.examples.label
    highest = min(max(1.5 * evidence.threshold, float(np.quantile(evidence.risks["model"], 0.995))), 0.9)
    thresholds = np.linspace(highest / 50, highest, 50)

    def benefit(risks: Any) -> Any:
        found, false = (
            len(own) - np.searchsorted(np.sort(own), thresholds) for own in (risks[labels], risks[~labels])
        )
        return 1000 * (found - false * thresholds / (1 - thresholds)) / len(labels)

    lines = [
        Line(LABELS[name], thresholds, benefit(evidence.risks[name]))
        for name in LABELS
        if name in evidence.risks
    ]
    lines.append(Line("Alert on everyone", thresholds, benefit(np.ones(len(labels))), style="reference"))
    most = 1000 * float(labels.mean())
    return LineChart(
        "Net benefit",
        "Threshold",
        "Net cases for each 1,000 moments",
        lines,
        "{:.1%}",
        y_range=(-most / 10, most),
        note="Alerting on nobody is zero.",
    )


class Operating(NamedTuple):
    """What one threshold does. The counts are of moments."""

    threshold: float
    flagged: int
    caught: int
    sensitivity: Estimate
    ppv: Estimate
    specificity: float

    @classmethod
    def at(cls, evidence: Evidence, threshold: float) -> "Operating":
        labels, patients = evidence.examples.label, evidence.examples.patient
        flagged = evidence.risks["model"] >= threshold
        return cls(
            threshold,
            int(flagged.sum()),
            int(flagged[labels].sum()),
            rate(flagged[labels], patients[labels]),
            rate(labels[flagged], patients[flagged]),
            float(1 - flagged[~labels].mean()),
        )


def in_use(evidence: Evidence, own: Operating) -> str:
    at_first, weekly = evidence.replay.alerts(own.threshold)
    right = f" Of {own.flagged:,} flagged moments, {own.ppv[0]:.0%} are cases (PPV)." if own.flagged else ""
    labels, replayed = evidence.examples.label, evidence.replay.alert_counts(own.threshold)[0]
    return (
        f"The mean risk is {evidence.risks['model'].mean():.2%}, and {labels.mean():.2%} of moments are "
        f"cases. At a threshold of {own.threshold:.1%} it flags {own.caught:,} of {labels.sum():,} "
        f"case moments (sensitivity {own.sensitivity[0]:.0%}).{right} In a replay of {replayed:,} patients, "
        f"each 1,000 had {at_first:.1f} alerts on its first day, then {weekly:.2f} a week."
        + _remedy(evidence, own)
    )


def threshold_faults(evidence: Evidence, own: Operating) -> list[str]:
    share = own.flagged / len(evidence.examples.label)
    fault = f"The threshold flags {share:.0%} of all moments, which is too many to single anyone out."
    return [fault] * (share > _MAX_FLAGGED_SHARE)


def _remedy(evidence: Evidence, own: Operating) -> str:
    """For a threshold that catches too little, the highest in the table that would do."""
    if own.sensitivity[0] < MIN_SENSITIVITY and evidence.examples.case_patients >= MIN_CASES:
        for at in (Operating.at(evidence, threshold) for threshold in _thresholds(evidence)):
            if at.sensitivity[0] >= MIN_SENSITIVITY:
                return (
                    f" `chartstream recalibrate risk --threshold {evidence.target.name}={at.threshold:.2%}` "
                    f"would catch {at.sensitivity[0]:.0%} here, with a PPV of {at.ppv[0]:.0%}."
                )
    return ""


def _thresholds(evidence: Evidence) -> list[float]:
    others = np.quantile(evidence.risks["model"], 1 - np.array(_FLAGGED_SHARES)).tolist()
    return sorted({evidence.threshold, *others}, reverse=True)


def threshold_tables(evidence: Evidence) -> list[Table]:
    thresholds = _thresholds(evidence)
    marked, weeks = [thresholds.index(evidence.threshold)], evidence.replay.weeks
    moments, cases = len(evidence.examples.label), int(evidence.examples.label.sum())
    catches = Table(
        "Thresholds",
        [
            Column("Threshold", "{:.2%}"),
            Column("Moments flagged"),
            Column("Share flagged", "{:.1%}", f"of {moments:,} moments"),
            Column("Cases flagged"),
            Column("Sensitivity", "{:.1%}", f"of {cases:,} case moments"),
            Column("PPV", "{:.1%}", "cases flagged ÷ moments flagged"),
            Column("Specificity", "{:.1%}", f"of {moments - cases:,} control moments"),
        ],
        [
            (
                at.threshold,
                at.flagged,
                at.flagged / moments,
                at.caught,
                at.sensitivity,
                at.ppv,
                at.specificity,
            )
            for at in (Operating.at(evidence, threshold) for threshold in thresholds)
        ],
        f"Every count is of moments. The marked row is the model's threshold, set by "
        f"{evidence.threshold_basis}. `chartstream recalibrate risk` sets another.",
        marked,
    )
    alerts = Table(
        "Alerts",
        [
            Column("Threshold", "{:.2%}"),
            Column("Patients"),
            Column("Alerts on the first day"),
            Column(f"New alerts in {weeks} weeks"),
            Column("Alerts on the first day, per 1,000", "{:.1f}", "first day ÷ patients"),
            Column("New alerts a week, per 1,000", "{:.2f}", f"new ÷ {weeks} ÷ patients"),
        ],
        [(each, *evidence.replay.alert_counts(each), *evidence.replay.alerts(each)) for each in thresholds],
        f"From replaying these patients' last {weeks} weeks, with a score as each claim arrives and a weekly "
        "rescore. They include patients who cannot alert, such as those already diagnosed, so these rates "
        "differ from the share of moments flagged. An alert stays open while the risk is high.",
        marked,
    )
    return [catches, alerts]


def alert_figures(evidence: Evidence, own: Operating) -> list[Figure]:
    name, weekly = evidence.target.name, evidence.replay.alerts(own.threshold)[1]
    note = f"at a threshold of {own.threshold:.1%}"
    return [
        Figure(
            f"{name}.sensitivity", f"{name}: sensitivity", own.sensitivity[0], "{:.1%}", own.sensitivity[1:]
        ),
        Figure(
            f"{name}.alerts_a_week", f"{name}: alerts a week per 1,000 patients", weekly, "{:.2f}", note=note
        ),
    ]
