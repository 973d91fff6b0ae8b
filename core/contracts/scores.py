"""What the claims agent publishes: risk scores, alerts and cost forecasts."""

import datetime as dt
from typing import Annotated, Literal

import msgspec

from core.contracts.agent import Probability, about

CLEAR_RATIO = 0.8
"""An alert is cleared when the risk falls below this share of the threshold."""
ReviewAction = Literal["snooze", "dismiss", "resume"]


class Review(msgspec.Struct, gc=False):
    action: ReviewAction
    until: dt.date | None
    reviewer: str | None
    reviewed_at: dt.datetime


MergedInto = Annotated[str | None, about("Only once the patient is merged: the id that has their history.")]


class PatientOutput(msgspec.Struct, gc=False, omit_defaults=True):
    id: Annotated[str, about("The same for every repeat of this output.")]
    patient_id: str
    as_of: Annotated[dt.date | None, about("Null before any claim or rescore, and on erasure or a merge.")]
    sequence: int
    model: str
    simulated: Annotated[bool, about("The model was trained on simulated patients.")]


class RiskScore(PatientOutput):
    """The statuses `erased`, `merged` and `target_removed` withdraw the last score for good."""

    target: str
    status: Literal[
        "scored",
        "diagnosed",
        "insufficient_history",
        "out_of_scope",
        "incomplete",
        "erased",
        "merged",
        "target_removed",
    ]
    risk: Annotated[Probability | None, about("Over the horizon. Null unless `scored`.")]
    alerting: Annotated[bool, about("An alert is open. In shadow: the risk is at the threshold or above.")]
    reason: Annotated[str | None, about("Why the status is `out_of_scope`, in a word such as `died`.")] = None
    horizon_days: Annotated[int | None, about("The risk is that of the days after `as_of`.")] = None
    outcome_date: Annotated[
        dt.date | None, about("The day of the diagnosis, or of a recurring event's latest occurrence.")
    ] = None
    earlier_outcome_dates: Annotated[
        list[dt.date] | None, about("A recurring event's other occurrences of the last months, in order.")
    ] = None
    retracted_outcome_dates: Annotated[
        list[dt.date] | None, about("Occurrences that this score's event, such as a void, has taken back.")
    ] = None
    merged_into: MergedInto = None


class RiskAlert(PatientOutput):
    target: str
    status: Literal["raised", "cleared"]
    risk: Probability | None
    threshold: Probability
    reasons: Annotated[list[str], msgspec.Meta(min_length=1)]
    horizon_days: int | None = None
    review: Annotated[Review | None, about("Only on the message that a review causes.")] = None
    merged_into: MergedInto = None
    expected_ppv: Annotated[Probability | None, about("The PPV at this threshold in the model's report.")] = (
        None
    )


class CostForecast(PatientOutput):
    status: Literal["forecast", "unavailable", "incomplete", "erased", "merged"]
    expected: Annotated[float | None, about("Next year's cost. Null unless the status is `forecast`.")]
    low: Annotated[float | None, about("With `high`, a 90% interval.")]
    high: float | None
    remarks: Annotated[list[str], about("Attributes that were missing, or of an unseen category.")]
    reason: Annotated[Literal["died"] | None, about("Why it is `unavailable`, if not for lack of data.")] = (
        None
    )
    merged_into: MergedInto = None
