from dataclasses import replace

import pytest

from core.ml.report.terms import Glossary
from core.ml.report.verdict import Findings, GroupCheck, Lead, Sample, judge

SOUND = Findings(
    [Sample(900, "patients", 200)],
    "They are later ones.",
    "unseen",
    [Lead("age", "AUC", 0.8, (0.1, 0.05, 0.15))],
    "It flags 40 a week.",
    0.4,
    notes=["Ten were left out."],
)


def coverage(**groups):
    return [GroupCheck("Coverage", groups, 0.9, 0.85)]


def test_a_verdict_says_whether_against_what_on_which_data_how_sure_and_at_what_cost():
    verdict = judge(SOUND)
    assert (verdict.level, verdict.headline) == ("good", "Turn it on: on 900 patients it beats age.")
    assert verdict.details == ["Ten were left out."]
    assert verdict.grounds == {
        "Against what": "AUC is 0.800, against 0.700 for age.",
        "How sure": "The lead of 0.100 has a 95% interval of 0.050 to 0.150.",
        "On which data": "900 patients. They are later ones.",
        "Catches and costs": "It flags 40 a week.",
    }


@pytest.mark.parametrize(
    ("change", "level", "start", "end"),
    [
        ({"samples": [Sample(199, "patients", 200)]}, "caution", "Do not turn it on yet", "too little data."),
        (
            {"samples": [Sample(14, "cases", 100)], "leads": [Lead("age", "AUC", 0.8, (0.1, -0.1, 0.3))]},
            "caution",
            "Do not turn it on yet",
            "too little data to tell whether it beats age.",
        ),
        (
            {"samples": [Sample(14, "cases", 100)], "leads": [Lead("age", "AUC", 0.4, (-0.3, -0.5, -0.1))]},
            "bad",
            "Do not turn it on",
            "does not beat age.",
        ),
        ({"exposure": "seen"}, "caution", "Do not turn it on yet", "it learnt from this data."),
        ({"exposure": "unknown"}, "caution", "Do not turn it on yet", "may have learnt from this data."),
        ({"sensitivity": 0.01}, "caution", "Do not turn it on yet", "it catches only 1.0%."),
        ({"leads": []}, "caution", "Do not turn it on yet", "against a baseline."),
        ({"faults": ["Too high."]}, "caution", "Turn it on only with care", "the fault below."),
        (
            {"checks": coverage(south=(0.81, 0.77, 0.85))},
            "caution",
            "Turn it on only with care",
            "for south.",
        ),
        ({"checks": coverage(small=(0.8, 0.6, 0.95))}, "good", "Turn it on", "beats age."),
        (
            {"leads": [Lead("age", "AUC", 0.8, (0.1, -0.01, 0.2))]},
            "bad",
            "Do not turn it on",
            "any certainty.",
        ),
        (
            {"leads": [*SOUND.leads, Lead("sex", "AUC", 0.8, (0, 0, 0))]},
            "bad",
            "Do not turn it on",
            "beat sex.",
        ),
    ],
)
def test_what_keeps_a_verdict_from_being_green(change, level, start, end):
    verdict = judge(replace(SOUND, **change))
    assert (verdict.level, verdict.headline.partition(":")[0]) == (level, start)
    assert verdict.headline.endswith(end)


@pytest.mark.parametrize(("high", "level"), [(0.01, "good"), (-0.01, "caution")])
def test_losing_to_the_users_own_score_is_a_fault_unless_chance_explains_it(high, level):
    verdict = judge(replace(SOUND, rivals=[Lead("hcc", "AUC", 0.8, (-0.04, -0.09, high))]))
    assert verdict.level == level
    assert ("hcc does better, by 0.040 of AUC." in verdict.details) == (level == "caution")
    assert verdict.grounds["How sure"].endswith(f"lead over hcc is -0.040 (-0.090 to {high:.3f}).")


def test_every_failing_group_is_named_whatever_else_is_wrong():
    groups = {f"ward {n}": (0.5, 0.4, 0.6) for n in range(9)}
    details = " ".join(judge(replace(SOUND, checks=coverage(**groups), exposure="seen")).details)
    assert all(f"{name} (50%)" in details for name in groups)


def test_each_subject_gets_its_own_decision_with_the_worst_first():
    weak = replace(SOUND, subject="gout", leads=[Lead("age", "AUC", 0.5, (0, -0.1, 0.1))], faults=["Weak."])
    verdict = judge(replace(SOUND, subject="asthma"), weak, replace(SOUND, subject="ckd"))
    assert verdict.level == "bad"
    assert verdict.headline == "Do not turn it on for gout. Turn it on for asthma, ckd."
    assert verdict.details[-1] == "Ten were left out."
    assert "gout: Weak." in verdict.details
    assert "against 0.700 for age" in verdict.grounds["ckd"]


def test_a_term_is_explained_once_with_those_that_its_meaning_uses():
    glossary = Glossary({"PPV": "flags that are cases", "case": "who falls ill", "AUC": "an area"})
    assert list(glossary.new_in("Sauce and PPV")) == ["PPV", "case"]
    assert glossary.new_in("Cases, PPV") == {}
