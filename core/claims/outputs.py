"""What the claims agent publishes. For each patient and target, consumers keep the highest `sequence`."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Probability = Annotated[float, Field(ge=0, le=1)]


class PatientOutput(BaseModel):
    id: str = Field(description="The same for every repeat of this output.")
    model: str
    simulated: bool = Field(description="The model was trained on simulated patients.")
    patient_id: str
    as_of: dt.date | None = Field(description="Null before any claim or rescore, and on erasure.")
    sequence: int


class RiskScore(PatientOutput):
    target: str
    status: Literal["scored", "diagnosed", "insufficient_history", "out_of_scope", "incomplete", "erased"]
    risk: Probability | None = Field(description="Over the model's horizon. Null unless `scored`.")
    alerting: bool = Field(description="An alert is open. In shadow: the risk is at the threshold or above.")


class RiskAlert(PatientOutput):
    target: str
    status: Literal["raised", "cleared"]
    risk: Probability | None
    threshold: Probability
    reasons: list[str] = Field(min_length=1)


class CostForecast(PatientOutput):
    status: Literal["forecast", "unavailable", "incomplete", "erased"]
    expected: float | None = Field(description="Next year's cost. Null unless the status is `forecast`.")
    low: float | None = Field(description="With `high`, a 90% interval.")
    high: float | None
    remarks: list[str] = Field(description="Attributes that were missing, or of an unseen category.")
