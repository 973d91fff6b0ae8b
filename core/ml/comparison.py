"""How a shadow model's outputs differ from the live model's, for the same patients, visits or notes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from core.contracts.agents import JOBS
from core.contracts.scores import CLEAR_RATIO

Output = Mapping[str, Any]
Pairs = Sequence[tuple[Output, Output]]
Figures = dict[str, float | None]
_SUGGESTIONS_COMPARED = 5


def latest(job: str, outputs: Iterable[Output]) -> dict[tuple[str, ...], Output]:
    """What a consumer would hold: the highest sequence for each key."""
    declared = JOBS[job].outputs[0]
    order, held = declared.order, dict[tuple[str, ...], Output]()
    for output in outputs:
        key = tuple(output[name] for name in declared.key)
        if key not in held or output[order] > held[key][order]:
            held[key] = output
    return held


def compare(job: str, live: Iterable[Output], shadow: Iterable[Output], version: str) -> dict[str, Figures]:
    """Figures for each target, or for `all`. It shows how far the two differ, not which is right."""
    lives = latest(job, live)
    shadows = {key: output for key, output in latest(job, shadow).items() if output["model"] == version}
    if job == "notes":
        figures = _notes(lives.values(), shadows.values())
        return {"all": figures} if figures else {}
    groups = defaultdict(list)
    for key, trial in shadows.items():
        if (own := lives.get(key)) and own.get("as_of") == trial.get("as_of") and own["status"] != "erased":
            groups[trial.get("target", "all")].append((own, trial))
    measure = {"risk": _risk, "cost": _cost, "coding": _coding}.get(job, _common)
    return {name: _common(pairs) | measure(pairs) for name, pairs in sorted(groups.items())}


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return float(np.mean(listed)) if listed else None


def _common(pairs: Pairs) -> Figures:
    return {"compared": len(pairs), "same status": _mean(a["status"] == b["status"] for a, b in pairs)}


def _numbers(pairs: Pairs, field: str) -> Figures:
    both = [(a[field], b[field]) for a, b in pairs if a[field] is not None and b[field] is not None]
    return {
        f"mean {field}, live": _mean(a for a, _ in both),
        f"mean {field}, shadow": _mean(b for _, b in both),
        "mean absolute difference": _mean(abs(a - b) for a, b in both),
        "rank correlation": _rank_correlation(both),
    }


def _rank_correlation(both: Sequence[tuple[float, float]]) -> float | None:
    from scipy.stats import spearmanr

    columns = list(zip(*both, strict=True))
    return float(spearmanr(*columns).statistic) if both and min(len(set(c)) for c in columns) > 1 else None


def _risk(pairs: Pairs) -> Figures:
    """A shadow score alerts only from its threshold up, while an open alert lasts to well below it."""
    flags = [(a["alerting"], b["alerting"]) for a, b in pairs]
    # No score states its threshold, and the lowest risk that alerts is just above it.
    threshold = min((b["risk"] for _, b in pairs if b["alerting"]), default=None)
    below = [b["risk"] or 0.0 for a, b in pairs if a["alerting"] and not b["alerting"]]
    return _numbers(pairs, "risk") | {
        "alerting in both": flags.count((True, True)),
        "alerting in live only": flags.count((True, False)),
        "of those, a promotion clears": threshold and sum(risk < CLEAR_RATIO * threshold for risk in below),
        "alerting in shadow only": flags.count((False, True)),
    }


def _cost(pairs: Pairs) -> Figures:
    return _numbers(pairs, "expected")


def _coding(pairs: Pairs) -> Figures:
    def best(output: Output) -> list[str]:
        return [each["code"] for each in output["suggestions"][:_SUGGESTIONS_COMPARED]]

    def verdicts(output: Output) -> dict[str, str]:
        return {check["code"]: check["verdict"] for check in output["checks"]}

    lists = [(best(a), best(b)) for a, b in pairs if a["suggestions"] and b["suggestions"]]
    return {
        "same first suggestion": _mean(a[0] == b[0] for a, b in lists),
        "overlap of the first five": _mean(len(set(a) & set(b)) / len(a) for a, b in lists),
        "same verdict": _mean(
            verdicts(b).get(code) == v for a, b in pairs for code, v in verdicts(a).items()
        ),
    }


def _notes(live: Iterable[Output], shadow: Iterable[Output]) -> Figures:
    def spans(messages: Iterable[Output]) -> dict[tuple[str, int], list[tuple[str, int, int]]]:
        by_note = defaultdict(list)
        for message in messages:
            for segment in message["segments"]:
                note = message["note_id"], message["version"]
                by_note[note].append((message["topic"], segment["start"], segment["end"]))
        return by_note

    lives, shadows = spans(live), spans(shadow)
    notes = lives.keys() & shadows.keys()
    shared = sum(
        max(0, min(end, other_end) - max(start, other_start))
        for note in notes
        for topic, start, end in lives[note]
        for other_topic, other_start, other_end in shadows[note]
        if topic == other_topic
    )
    characters = sum(end - start for note in notes for _, start, end in lives[note])
    return {"compared": len(notes), "text on the same topic": shared / characters} if notes else {}
