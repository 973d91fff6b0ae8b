"""Whether to turn a model on. Each job states what it found, and the same rules judge them all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from core.ml.report.description import Verdict, shown

MIN_SENSITIVITY = 0.1
_Z = 1.96
_GROUPS_IN_A_HEADLINE = 3

Estimate = tuple[float, float, float]
"""A value, and the ends of its 95% interval."""
Exposure = Literal["unseen", "unknown", "seen"]
"""Whether the model learnt from the data that it was measured on."""


def with_error(value: float, standard_error: float) -> Estimate:
    return value, value - _Z * standard_error, value + _Z * standard_error


class Lead(NamedTuple):
    """The model beside a baseline, where more is better. `difference` is paired: model less baseline."""

    baseline: str
    measure: str
    value: float
    difference: Estimate
    format: str = "{:.3f}"


class Sample(NamedTuple):
    size: int
    unit: str
    needed: int = 0


class GroupCheck(NamedTuple):
    """A group fails if its value is outside the limits, and its interval leaves out `expected`.

    The second condition keeps a small group's bad luck from being called a fault. `basis` says what
    `expected` is.
    """

    measure: str
    groups: Mapping[str, Estimate]
    expected: float
    lowest: float
    highest: float = math.inf
    format: str = "{:.0%}"
    basis: str = "overall"

    def failing(self) -> dict[str, float]:
        return {
            name: value
            for name, (value, low, high) in self.groups.items()
            if (value < self.lowest and high < self.expected)
            or (value > self.highest and low > self.expected)
        }


@dataclass(frozen=True)
class Findings:
    """What was measured of a model, or of its one `subject`. Texts are whole sentences.

    The first of `samples` names the data in the headline, and `data` says how it was chosen. The model
    must win every one of `leads`. `in_use` says what it catches and costs, and `sensitivity` is the share
    that it catches. `faults` keep the verdict from being good, and `notes` do not. `rivals` are scores that
    the user brought: it is a fault to lose to one by more than chance.
    """

    samples: Sequence[Sample]
    data: str
    exposure: Exposure
    leads: Sequence[Lead] = ()
    in_use: str = ""
    sensitivity: float | None = None
    checks: Sequence[GroupCheck] = ()
    faults: Sequence[str] = ()
    notes: Sequence[str] = ()
    subject: str = ""
    predicts: str = ""
    rivals: Sequence[Lead] = ()


class _Decision(Enum):
    """Worst first."""

    NO = "Do not turn it on"
    NOT_YET = "Do not turn it on yet"
    WITH_CARE = "Turn it on only with care"
    YES = "Turn it on"

    @property
    def level(self) -> Literal["good", "caution", "bad"]:
        return "good" if self is _Decision.YES else "bad" if self is _Decision.NO else "caution"

    def about(self, subjects: Sequence[str]) -> str:
        return self.value + (f" for {', '.join(subjects)}" if any(subjects) else "")


class _Judged(NamedTuple):
    findings: Findings
    decision: _Decision
    reason: str
    faults: list[str]


def judge(*subjects: Findings) -> Verdict:
    """With several subjects, the level is that of the worst, and the headline decides for each."""
    order = list(_Decision)
    judged = sorted(map(_judge_one, subjects), key=lambda each: order.index(each.decision))
    findings, decision, reason, faults = judged[0]
    if len(judged) == 1:
        headline = f"{decision.about([findings.subject])}: {reason}."
        return Verdict(decision.level, headline, [*faults, *findings.notes], _grounds(findings))
    decided = {each: [j.findings.subject for j in judged if j.decision is each] for each in order}
    shared = [fault for fault in faults if all(fault in each.faults for each in judged)]
    own = [f"{j.findings.subject}: {fault}" for j in judged for fault in j.faults if fault not in shared]
    notes = dict.fromkeys(note for each in judged for note in each.findings.notes)
    grounds = {"On which data": " ".join(dict.fromkeys(each.findings.data for each in judged))}
    for each in judged:
        texts = _grounds(each.findings, with_data=False).values()
        # The faults stand above, each under its subject's name.
        why = "" if each.decision is _Decision.WITH_CARE else f": {each.reason}"
        grounds[each.findings.subject] = " ".join([f"{each.decision.value}{why}.", *texts])
    headline = " ".join(f"{each.about(names)}." for each, names in decided.items() if names)
    return Verdict(decision.level, headline, [*shared, *own, *notes], grounds)


def _judge_one(findings: Findings) -> _Judged:
    obstacles, failing = _obstacles(findings), [(check, check.failing()) for check in findings.checks]
    faults = [*obstacles.values(), *findings.faults]
    faults += [
        f"{rival.baseline} does better, by {shown(-rival.difference[0], rival.format)} of {rival.measure}."
        for rival in findings.rivals
        if rival.difference[2] < 0
    ]
    for check, groups in failing:
        listed = "; ".join(f"{name} ({shown(value, check.format)})" for name, value in groups.items())
        against = shown(check.expected, check.format)
        faults += [f"{check.measure} is {against} {check.basis}, but fails for {listed}."] if groups else []

    def decided(decision: _Decision, reason: str) -> _Judged:
        return _Judged(findings, decision, reason, faults)

    if not findings.leads:
        return decided(_Decision.NOT_YET, "it has not been measured against a baseline")
    on = f"on {_counted(findings.samples[0])}"
    for lead in findings.leads:
        gain, low, high = lead.difference
        if not low > 0 and not high <= 0 and (few := _too_few(findings)):
            unsure = f"too little data to tell whether it beats {lead.baseline}"
            return decided(_Decision.NOT_YET, f"{_counted(few[0])} are {unsure}")
        if not low > 0:
            margin = " with any certainty" if gain > 0 else ""
            return decided(_Decision.NO, f"{on} it does not beat {lead.baseline}{margin}")
    beats = f"{on} it beats {findings.leads[0].baseline}"
    if obstacles:
        return decided(_Decision.NOT_YET, f"{beats}, but {' and '.join(obstacles)}")
    if names := list(dict.fromkeys(name for _, groups in failing for name in groups)):
        more = " and others below" * (len(names) > _GROUPS_IN_A_HEADLINE)
        named = "; ".join(names[:_GROUPS_IN_A_HEADLINE])
        return decided(_Decision.WITH_CARE, f"{beats}, but it fails for {named}{more}")
    if faults:
        counted = "the fault" if len(faults) == 1 else f"the {len(faults)} faults"
        return decided(_Decision.WITH_CARE, f"{beats}, but has {counted} below")
    return decided(_Decision.YES, beats)


def _obstacles(findings: Findings) -> dict[str, str]:
    """What no lead can make up for: a clause for the headline, and a sentence that says what to do."""
    found = {}
    if findings.exposure == "seen":
        found["it learnt from this data"] = (
            "The model was trained on this data, so every figure flatters it. Measure it on other data."
        )
    if findings.exposure == "unknown":
        found["it may have learnt from this data"] = (
            "This model does not remember what it was trained on, and this data may be part of that, which "
            "would flatter it. Measure it on later data, or train it again."
        )
    if few := _too_few(findings):
        lacks = "; ".join(f"{_counted(sample)}, where {sample.needed:,} are needed" for sample in few)
        found[f"{_counted(few[0])} are too little data"] = f"Too little data: {lacks}."
    if findings.sensitivity is not None and not findings.sensitivity >= MIN_SENSITIVITY:
        found[f"it catches only {findings.sensitivity:.1%}"] = (
            f"It catches {findings.sensitivity:.1%} of what it looks for. "
            f"Under {MIN_SENSITIVITY:.0%}, it misses too much to be of use."
        )
    return found


def _too_few(findings: Findings) -> list[Sample]:
    return [sample for sample in findings.samples if sample.size < sample.needed]


def _grounds(findings: Findings, with_data: bool = True) -> dict[str, str]:
    compared, sure = [], []
    for lead in findings.leads:
        gain, low, high = (shown(end, lead.format) for end in lead.difference)
        own, theirs = (shown(value, lead.format) for value in (lead.value, lead.value - lead.difference[0]))
        compared.append(f"{lead.measure} is {own}, against {theirs} for {lead.baseline}.")
        sure.append(f"The lead of {gain} has a 95% interval of {low} to {high}.")
    for rival in findings.rivals:
        gain, low, high = (shown(end, rival.format) for end in rival.difference)
        sure.append(f"Its lead over {rival.baseline} is {gain} ({low} to {high}).")
    counts = "; ".join(map(_counted, findings.samples))
    grounds = {
        "What it predicts": findings.predicts,
        "Against what": " ".join(compared),
        "How sure": " ".join(sure),
        "On which data": " ".join(filter(None, [counts and f"{counts}.", findings.data * with_data])),
        "Catches and costs": findings.in_use,
    }
    return {label: text for label, text in grounds.items() if text}


def _counted(sample: Sample) -> str:
    return f"{sample.size:,} {sample.unit}"
