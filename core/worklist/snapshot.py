"""What a consumer should now hold, worked out from the agents' state. Nothing is stored or published.

Each output gets the `sequence` of the last event that the state is known to include, so that any later
output replaces it.
"""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from core.claims.ledger.keys import LEDGER, owner
from core.claims.ledger.migration import upgraded
from core.claims.published_state import NO_MODEL, KeptReview, Notes, PublishedState
from core.contracts import topics
from core.contracts.claims import Rescore
from core.contracts.scores import CostForecast, RiskAlert, RiskScore
from core.contracts.suggestions import Suggestions
from core.engine.erasure import ERASED
from core.engine.states import States
from core.engine.step import Step

# No patient's clock is behind it, so a rescore at it moves none.
_FIRST_DAY = dt.date(1880, 1, 1)


@dataclass
class PatientSnapshot:
    """Of the patients for whom something has been published."""

    scores: dict[str, dict[str, RiskScore]] = field(default_factory=dict)
    forecasts: list[CostForecast] = field(default_factory=list)
    notes: dict[str, Notes] = field(default_factory=dict)

    def review(self, patient_id: str, target: str) -> KeptReview | None:
        """The one that holds the alert back."""
        review = self.notes[patient_id].reviews.get(target)
        return review if review and not review.is_spent and review.action != "resume" else None


def patient_snapshot(
    page: Mapping[bytes, bytes], states: States, shadow: Step[Any], sequence: int, timestamp: int
) -> PatientSnapshot:
    """`shadow` is the claims step of the live models in shadow, where a rescore always gives its scores."""
    found = PatientSnapshot()
    for key, value in page.items():
        if key.startswith(LEDGER) and value != ERASED:
            state = PublishedState.of(upgraded(value))
            if state.notes.merged_into or {state.risk_tag, state.cost_tag} != {NO_MODEL}:
                found.notes[str(owner(key, value))] = state.notes
    events = [
        Rescore(patient_id=p, as_of=_FIRST_DAY) for p, own in found.notes.items() if not own.merged_into
    ]
    outcome = shadow(
        shadow.batch("fill", events, [sequence] * len(events), [timestamp] * len(events)), states
    )
    for _, value in outcome.topic(topics.RISK_SCORES):
        score = msgspec.json.decode(value, type=RiskScore)
        score.alerting = score.target in found.notes[score.patient_id].alerts
        found.scores.setdefault(score.patient_id, {})[score.target] = score
    found.forecasts = [
        msgspec.json.decode(v, type=CostForecast) for _, v in outcome.topic(topics.COST_FORECASTS)
    ]
    return found


def standing_alert(score: RiskScore, review: KeptReview | None, inspected: Mapping[str, Any]) -> RiskAlert:
    """As if it had been raised or cleared with this score. `inspected` is the step's view of the patient."""
    [own] = [each for each in inspected["risk"]["targets"] if each["target"] == score.target]
    shared = "id", "patient_id", "as_of", "sequence", "model", "simulated", "target", "risk", "horizon_days"
    return RiskAlert(
        **{name: getattr(score, name) for name in shared},
        status="raised" if score.alerting else "cleared",
        threshold=own["threshold"],
        reasons=own["reasons"] or [score.status],
        review=review.published() if review else None,
    )


def visit_snapshot(
    page: Mapping[bytes, bytes], states: States, step: Step[Any], sequence: int
) -> list[Suggestions]:
    keys = {step.routing_key(key, value) for key, value in page.items()}
    views = filter(None, (step.inspect(key, states) for key in keys if key))
    return [msgspec.convert(view | {"id": "fill", "revision": sequence}, Suggestions) for view in views]
