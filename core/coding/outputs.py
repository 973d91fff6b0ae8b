"""What the coding agent publishes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Output(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Suggestion(_Output):
    """A prompt to check the record, never a code to bill."""

    code: str = Field(description="Upper case, with no dot.")
    title: str
    probability: float = Field(ge=0, le=1, description="That the finished visit will have this code.")
    evidence: list[str] = Field(min_length=1, max_length=3, description="Strongest first.")


class Check(_Output):
    code: str = Field(description="As it was recorded.")
    support: float = Field(ge=0, le=1, description="How well the record fits the code; 0.5 is no opinion.")
    verdict: Literal["supported", "doubtful", "too_rare", "against_rule", "no_evidence"]
    reason: str
    rule: Literal["unknown", "not_billable", "sex", "age", "excludes1"] | None
    likelier: str | None = Field(description="For a doubtful code, a sibling that fits better.")


class Suggestions(_Output):
    """One revision of a visit. It replaces every lower revision with the same setting and TXN."""

    id: str
    model: str
    setting: Literal["opd", "ipd"]
    txn: str
    revision: int
    status: Literal["scored", "no_evidence", "void", "erased"] = Field(
        description="Only `scored` has suggestions. `no_evidence` is an empty visit, or only unknown items."
    )
    partial: bool = Field(description="Earlier parts of the visit had expired, and were not read.")
    unknown_items: int = Field(ge=0, description="Drugs, tests and fields that the model never met.")
    suggestions: list[Suggestion] = Field(max_length=20)
    checks: list[Check]
