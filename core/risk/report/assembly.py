"""Puts every target's evidence into one report, with the worst news first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from core.engine.model_files import ModelFiles
from core.history.days import date_of
from core.ml.parallel import both
from core.ml.report import Column, Report, Section, Table, Text
from core.ml.report.description import Block
from core.ml.report.verdict import Exposure, Findings, Sample, judge
from core.risk.card import RiskCard
from core.risk.model import RiskModel
from core.risk.report.decisions import (
    Operating,
    alert_figures,
    calibration_chart,
    in_use,
    net_benefit_chart,
    threshold_faults,
    threshold_tables,
)
from core.risk.report.discrimination import Discrimination
from core.risk.report.outside_score import OutsideScore
from core.risk.report.subgroups import Subgroups, cohort_table
from core.risk.report.terms import TERMS
from core.risk.report.workings import workings
from core.risk.targets import Target
from core.risk.training.evidence import Evidence

_MIN_CASES = 100
_HELD_OUT = (
    "A fifth of the patients were kept from a trial model, to measure it. The saved model was then fitted "
    "in the same way on all; `evaluate risk` measures it on others."
)
_LATER = (
    "The saved model learnt only from claims before {day}. It is measured on the scores from then on, of the "
    "same patients and of any who joined."
)


def risk_report(
    files: ModelFiles,
    evidence: Sequence[Evidence],
    *,
    of_training: bool,
    lag_days: int,
    simulated: bool,
    exposure: Exposure = "unseen",
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    before: Sequence[Evidence] = (),
    workers: int = 1,
) -> Report:
    """`warnings` and `notes` are about the data as a whole. A warning keeps the verdict from being good.

    Of a recalibration, `before` is the former model's evidence.
    """
    encoder, card = RiskModel(files).encoder, RiskCard.of(files)
    kind, method = "evaluation", "The saved model and its saved baselines gave the scores, unchanged."
    if of_training:
        kind, method = "training", _LATER.format(day=card.holdout_from) if card.holdout_from else _HELD_OUT
    if before:
        kind, method = "recalibration", f"This is {card.adjusted_from}, adjusted on these patients."
        notes = [*map(_change, before, evidence), *notes]
    method += _period(evidence)
    findings, figures, sections = [], [], []
    for each in evidence:
        name, examples = each.target.name, each.examples
        discrimination, groups = both(partial(Discrimination, each), partial(Subgroups, each), workers)
        samples = [
            Sample(len(np.unique(examples.patient)), "patients"),
            Sample(examples.case_patients, "patients who became cases", _MIN_CASES),
        ]
        faults = [*warnings, *discrimination.faults()]
        found = Findings(
            samples, method, exposure, discrimination.leads(), faults=faults, notes=notes, subject=name
        )
        found = replace(found, predicts=_predicts(each.target))
        figures += discrimination.figures()
        if not each.measurable:
            findings.append(found)
            sections.append(Section(f"{name}: cohort", [cohort_table(each)]))
            continue
        own = Operating.at(each, each.threshold)
        caught = own.sensitivity[0]
        outside = [OutsideScore(each, attribute) for attribute in each.outside_scores]
        found = replace(found, in_use=in_use(each, own), sensitivity=caught, checks=groups.checks(caught))
        faults = [*faults, *threshold_faults(each, own)]
        findings.append(replace(found, faults=faults, rivals=[score.lead() for score in outside]))
        figures += [*alert_figures(each, own), *(figure for score in outside for figure in score.figures())]
        decisions: list[Block] = [*threshold_tables(each), calibration_chart(each), net_benefit_chart(each)]
        sections += [
            Section(f"{name}: accuracy", [*discrimination.blocks(), *(score.table() for score in outside)]),
            Section(f"{name}: alerts", decisions),
            Section(f"{name}: patients", [cohort_table(each), *groups.tables()]),
            Section(f"{name}: workings", workings(each, encoder)),
        ]
    arrival = "A claim counts from its received date. One without that counts from " + (
        f"{lag_days} days after its service."
        if lag_days
        else "its service date, so live scores, which lack "
        "claims that have not yet arrived, will do somewhat worse; --lag-days allows for that."
    )
    sections.append(Section("How this was measured", [Text(arrival)]))
    window = f"over {card.lookback_weeks} weeks"
    about = {
        "Trained on": f"{card.patients:,} patients, {' to '.join(map(str, card.training_window))}",
        "Codes": ", ".join(card.systems) or "none",
        "Features": f"{card.features}, {window}{', and the order of the whole history' * card.whole_history}",
    }
    data: dict[str, Any] = {"importances": {each.target.name: each.importances for each in evidence}}
    return Report(f"Risk model: {kind}", judge(*findings), figures, sections, about, simulated, data, TERMS)


def _predicts(target: Target) -> str:
    start = " of a discharge" * target.readmission
    whose = ", for patients whose claims do not show it yet" * (not target.recurs)
    return f"The risk of {target.name} within {target.horizon_text}{start}{whose}."


def _period(evidence: Sequence[Evidence]) -> str:
    days = np.concatenate([each.examples.as_of for each in evidence])
    if not len(days):
        return ""
    first, last = date_of(int(days.min())), date_of(int(days.max()))
    if first == last:
        return f" Scores are as of {first}."
    return (
        f" Scores are as of {first} to {last}, many on days with claims. One day's list may catch less, "
        "which `evaluate risk --as-of` measures."
    )


def _change(before: Evidence, after: Evidence) -> str:
    was, now = (f"{each.risks['model'].mean():.2%}" for each in (before, after))
    risks = f"the mean risk stays {now}" if was == now else f"the mean risk of {was} is now {now}"
    return f"{after.target.name}: {risks}, and {_threshold_change(before.threshold, after.threshold)}."


def _threshold_change(was: float, now: float) -> str:
    return f"the threshold stays {now:.2%}" if was == now else f"the threshold of {was:.2%} is now {now:.2%}"


def threshold_report(old: ModelFiles, new: ModelFiles) -> Report:
    """Of thresholds that were set with no data."""
    before, after = RiskCard.of(old), RiskCard.of(new)
    rows = [
        (name, own["threshold"], after.targets[name]["threshold"]) for name, own in before.targets.items()
    ]
    table = Table("Thresholds", ["Target", Column("Before", "{:.2%}"), Column("Now", "{:.2%}")], rows)
    changes = [f"{name}: {_threshold_change(was, now)}." for name, was, now in rows]
    data = f"None. The risks are those of {old.version}; `evaluate risk` measures what the thresholds catch."
    verdict, sections = judge(Findings([], data, "unseen", notes=changes)), [Section("Alerts", [table])]
    return Report("Risk model: new thresholds", verdict, [], sections, {}, after.simulated, terms=TERMS)
