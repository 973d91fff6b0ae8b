"""One patient's score in words and strips, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from core.history.scorers import SCOPE_CAUSES

_MARKS = str.maketrans({"1": "█", "2": "░", "0": "·", ".": " "})
_BARS = "▁▂▃▄▅▆▇█"
_MAX_EFFECTS = 3
_MIN_EFFECT = 0.0005


def tell_patient(patient: Mapping[str, Any]) -> Iterator[str]:
    """`patient` is as `describe_patient` gives it. The reader has just typed its id, or an earlier one."""
    died = {"died": patient["death_date"]} if patient["death_date"] else {}
    facts = {"Sex": patient["sex"], "born": patient["birth_date"], **died, "as of": patient["as_of"]}
    yield ", ".join(f"{name} {value or 'unknown'}" for name, value in facts.items())
    spans = [
        f"{span['start']} to {span['end']}" if span["end"] else f"from {span['start']}"
        for span in patient["coverage"]
    ]
    yield f"Covered: {', '.join(spans) or 'never'}"
    if patient["merged_from"]:
        yield f"Ids merged into {patient['patient_id']}: {', '.join(patient['merged_from'])}"
    yield f"Claims: {patient['claim_count']:,}"
    if (cost := patient["cost"]) and cost["expected"] is not None:
        interval = f"90% interval {cost['low']:,.0f} to {cost['high']:,.0f}"
        yield f"Next year's cost: {cost['expected']:,.0f} ({interval}), by {_model(cost)}"
    if risk := patient["risk"]:
        yield f"Risk by {_model(risk)}"
        yield from _strips(risk["explanation"])
        effects = {each["target"]: each for each in risk["explanation"]["targets"]}
        for target in risk["targets"]:
            yield from _target(target, effects.get(target["target"]))
    if patient["claims"]:
        yield "\nClaims, the latest first"
        yield from map(_claim, patient["claims"])


def _claim(claim: Mapping[str, Any]) -> str:
    paid = "unknown" if claim["paid"] is None else f"{claim['paid']:,.2f}"
    stay = " to ".join(claim[name] or "unknown" for name in ("admission_date", "discharge_date"))
    details = {
        "stay": stay if claim["admission_date"] or claim["discharge_date"] else "",
        "diagnoses": " ".join(claim["codes"]) or (claim["system"] and "in a system that no model reads"),
        "procedures": ", ".join(claim["procedures"]),
        "drugs": ", ".join(claim["drugs"]),
        "specialty": claim["specialty"],
    }
    stated = "; ".join(f"{name} {text}" for name, text in details.items() if text)
    return f"  {claim['service_date']} {claim['setting'] or '':<10} {paid:>12}  {stated}".rstrip()


def _model(result: Mapping[str, Any]) -> str:
    return str(result["model"]) + (" (trained on simulated patients)" if result["simulated"] else "")


def _strips(explanation: Mapping[str, Any]) -> Iterator[str]:
    weeks, strips = explanation["weeks"], explanation["strips"]
    if not weeks:
        return
    yield f"\nWeeks from {weeks[0]} to {weeks[-1]}: █ this group, ░ other codes, · none, blank unobserved"
    active = [strip for strip in strips if "1" in strip["symbols"]]
    for strip in active or [strips[0] | {"group": "every group"}]:
        yield f"{strip['group'].replace('_', ' '):>21} {strip['symbols'].translate(_MARKS)}"


def _target(target: Mapping[str, Any], effects: Mapping[str, Any] | None) -> Iterator[str]:
    state = target["status"].replace("_", " ")
    if target["reason"]:
        state += f", since {SCOPE_CAUSES[target['reason']]}"
    if target["risk"] is not None:
        state = f"{target['risk']:.1%} within {target['horizon_days']:,} days"
        state += f", with an alert threshold of {target['threshold']:.1%}"
    yield f"\n{target['target']}: {state}{'; ALERTING' if target['alerting'] else ''}"
    if review := target["review"]:
        decided = f"Snoozed until {review['until']}" if review["until"] else "Dismissed"
        yield f"  {decided}, by {review['reviewer'] or 'an unnamed reviewer'} on {review['reviewed_at'][:10]}"
    yield from _over_time(target["over_time"])
    yield from (f"  - {reason}" for reason in target["reasons"])
    if effects and target["risk"] is not None:
        for kind in ("group", "service", "week"):
            moved = [
                each for each in effects[f"{kind}s"][:_MAX_EFFECTS] if abs(each["effect"]) >= _MIN_EFFECT
            ]
            listed = ", ".join(
                f"{each[kind].replace('_', ' ')} {100 * each['effect']:+.1f}" for each in moved
            )
            yield f"  {kind.title()}s that moved it, in points: {listed or 'none'}"


def _over_time(weeks: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    scored = [index for index, week in enumerate(weeks) if week["risk"] is not None]
    if scored:
        weeks = weeks[scored[0] : scored[-1] + 1]
        risks = [week["risk"] for week in weeks]
        highest = max(risk or 0 for risk in risks) or 1
        bars = "".join(" " if risk is None else _BARS[round(risk / highest * 7)] for risk in risks)
        yield f"  {weeks[0]['as_of']} {bars} {weeks[-1]['as_of']}, at most {highest:.1%}"
