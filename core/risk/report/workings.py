"""What the model looks at: its features and its automata."""

from collections.abc import Mapping

from core.report import Bar, BarChart, StateDiagram, Table, Transition
from core.report.description import Block
from core.risk.columns import group_title
from core.risk.pfsa import Pfsa
from core.risk.training.evidence import Evidence

_FEATURES_SHOWN = 15
_SIDES = ("controls", "cases")


def importance_chart(evidence: Evidence, words: Mapping[str, str]) -> BarChart:
    ranked = sorted(evidence.importances.items(), key=lambda pair: -pair[1])[:_FEATURES_SHOWN]
    return BarChart(
        "What moves the score most",
        [Bar(words[name], spread) for name, spread in ranked],
        "{:.2f}",
        "The standard deviation, over training patients, of what each feature adds to the log-odds.",
    )


def automata_blocks(evidence: Evidence, groups: list[str]) -> list[Block]:
    strata = evidence.predictor.strata
    names = ["all"] if len(strata) == 1 else ["female", "male", "unknown sex"][: len(strata)]
    rows = [
        (
            group_title(group).capitalize(),
            *(
                f"{pfsa.states} ({epsilon:g})"
                for pairs, epsilons in zip(strata, evidence.epsilons, strict=True)
                for pfsa, epsilon in zip(pairs[position], epsilons[position], strict=True)
            ),
        )
        for position, group in enumerate(groups)
    ]
    telling = max(
        range(len(groups)), key=lambda group: evidence.importances.get(f"defect.{groups[group]}", 0)
    )
    note = "States, and in brackets the epsilon chosen by held-out llk. A single state holds no order."
    if len(strata) == 1:
        note += " The sexes are pooled, since one has few cases."
    title = group_title(groups[telling])
    whom = "" if len(strata) == 1 else f"{names[0]} "
    return [
        *(
            _diagram(f"The most telling pair: {title}, {whom}{side}", title, pfsa)
            for side, pfsa in zip(_SIDES, strata[0][telling], strict=True)
        ),
        Table(
            "Automata",
            ["Group", *(f"{side.capitalize()}, {name}" for name in names for side in _SIDES)],
            rows,
            note,
            [telling],
        ),
    ]


def _diagram(title: str, group: str, pfsa: Pfsa) -> StateDiagram:
    return StateDiagram(
        title,
        [f"{share:.0%}" if share >= 0.01 else "<1%" for share in pfsa.stationary()],
        ["no code", f"{group} code", "other code"],
        [
            Transition(state, int(pfsa.next[state, symbol]), symbol, float(probability))
            for state, row in enumerate(pfsa.emit)
            for symbol, probability in enumerate(row)
        ],
        "Each arrow is one week, with its probability. A state shows the share of weeks spent in it.",
    )
