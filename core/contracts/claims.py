"""The claims agent: the events that it takes, and the jobs that it serves."""

import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints
from typing_extensions import TypedDict

from core.contracts import topics
from core.contracts.agent import Agent, Job, Keys, Output
from core.contracts.control import Erase, RescoreAll, RescorePage
from core.contracts.fields import (
    IN_THE_FUTURE,
    MAX_CODES,
    ClaimSetting,
    ClaimSystem,
    Code,
    Contract,
    Day,
    Id,
    Money,
    Scalar,
    Sex,
    Status,
    Version,
    Versioned,
)
from core.contracts.merges import Merge
from core.contracts.scores import CostForecast, ReviewAction, RiskAlert, RiskScore

MAX_SERVICES = 500
MAX_PARTS = 2_000


Name = Annotated[str, StringConstraints(max_length=200)]
Service = Annotated[str, StringConstraints(strict=True, max_length=100)]
Services = Annotated[tuple[Service, ...], Field(max_length=MAX_SERVICES)]
Ids = Annotated[tuple[Id, ...], Field(max_length=20)]
Action = Literal["original", "replacement", "reversal", "credit"]
Role = Literal["header", "line", "detail"]


class Coverage(Contract):
    """Days on which the patient's claims would reach the feed. Both ends are included.

    In an amendment, a span restates the one with its `id` or, without one, that of its `plan` and `start`.
    Any other adds to the coverage. A span with no `plan` stands for every plan.
    """

    start: Day | None = Field(
        None, description="An amendment may leave it out, to end whatever covers the day of `end`."
    )
    end: Day | None = None
    id: Id | None = None
    plan: Id | None = None
    status: Status = Field("active", description="`void` cancels the span; with no `start`, the whole plan.")
    monthly: bool = Field(False, description="It stands for one span for each of its calendar months.")


class Member(Versioned):
    """Who a patient is. With no `coverage` ever stated, they count as observed from their first claim on.

    It replaces the whole member record, unless it is an amendment. An amendment changes only the fields,
    attributes and spans that it states, each by the highest version, and one that comes again changes
    nothing.
    """

    type: Literal["member"] = "member"
    patient_id: Id
    sex: Sex | None = None
    birth_date: Day | None = None
    death_date: Day | None = None
    coverage: list[Coverage] = Field(default_factory=list, max_length=1_200)
    attributes: dict[str, Scalar] = Field(default_factory=dict, max_length=1_000)
    amend: bool = False
    delivery: Id | None = Field(
        None,
        description="Names an amendment's file, by a hash of its content, say. It tells a file that is sent "
        "again from a new one that goes back to an earlier value.",
    )
    coverage_delivery: Id | None = Field(
        None, description="Names the file of `coverage`, if not that of the rest. It is then two amendments."
    )
    aliases: Ids = Field(
        (),
        description="Other ids that their claims come under. Each is merged in, unless it is taken.",
    )
    backfill: bool = False

    def refusal(self, last_day: dt.date) -> str | None:
        if self.status == "void":
            return "status: an amendment cannot be void" if self.amend else None
        for span in self.coverage:
            if span.status == "void" and self.amend:
                continue
            if not span.start and not (self.amend and span.end):
                return "coverage: a span has no start"
            if span.start and span.end and span.end < span.start:
                return "coverage: a span ends before it starts"
            if span.monthly and not (span.start and span.end and (span.end - span.start).days < 36_525):
                return "coverage: a monthly span needs a start, and an end within 100 years"
        return None


def _about(description: str, **limits: Any) -> Any:
    return Field(description=description, **limits)


# A dictionary, since a claim may have many, and pydantic makes one several times faster than a model.
class Part(TypedDict, total=False):
    """One of the parts that a claim event carries together.

    Parts of one event that have the same `role` and `name` all count, and are restated together.
    """

    name: Name
    role: Annotated[Role, _about("By default, `line`.")]
    version: Annotated[Version | None, _about("By default, the claim's.")]
    service_date: Day | None
    setting: ClaimSetting | None
    codes: Annotated[tuple[Code, ...] | None, _about("By default, all the claim's.", max_length=MAX_CODES)]
    procedures: Services
    drugs: Services
    specialty: Service | None
    paid: Money | None
    charged: Annotated[Money | None, _about("Read only where `amount` is `unsure`.")]
    amount: Annotated[
        Literal["own", "claim", "unsure"],
        _about(
            "By default, `own`. `claim`: the payment is the whole claim's, and counts once if each such part "
            "states the same. `unsure`: only if every line states the same payment and the same charge."
        ),
    ]
    occurrence: Annotated[
        int, _about("Tells a line that is billed again after its reversal from a repeat.", ge=0, le=100_000)
    ]


class Claim(Versioned):
    """One claim, or some parts of one. An active one needs a `service_date`, and a `system` if it has codes.

    With none of the fields from `part` on, it is the whole claim, and replaces what came under its id.
    With them, what is stated about a claim is settled in the patient's state, in any order of arrival, and a
    statement that comes again changes nothing.

    **Parts.** A part restates the one with its `role` and name, and any other joins the claim. A `header`
    states the claim's payment, which then beats the sum of its `line`s. A `detail` adds only codes,
    procedures, drugs and a setting, to whichever version stands. It needs no date, and then no `system`,
    and nor does a line after the first. A higher version of a claim drops the lines of lower ones, but
    versions that the readers derive count as one while they differ only in their date. A void that names a
    part voids that part alone.

    **Actions.** An `original` is a new claim if its id was used for another day of service. A `replacement`
    takes the place of the claim that it finds: by `replaces`, by its id, or by `natural_key`. A `reversal`
    cancels what it mirrors, and counts for nothing until that comes. A `credit` is a negative payment, which
    cancels what it mirrors and otherwise counts. Under ids of their own, these two find their claim by
    `replaces`, or by its payment and `natural_key`, or else by its payment and day.
    """

    type: Literal["claim"] = "claim"
    patient_id: Id
    claim_id: Id
    service_date: Day | None = None
    received_date: Day | None = Field(None, description="When the claim became known; used in training.")
    admission_date: Day | None = Field(None, description="Of a stay.")
    discharge_date: Day | None = None
    system: ClaimSystem | None = Field(
        None, description="No model reads `snomed` or `other`, so they withhold the patient's risks."
    )
    codes: list[Code] = Field(default_factory=list, max_length=MAX_CODES)
    procedures: Services = Field((), description="CPT, HCPCS or ICD procedure codes, or plain names.")
    drugs: Services = Field((), description="NDCs, RxNorm or ATC codes, or the names of drugs or classes.")
    specialty: Service | None = None
    setting: ClaimSetting | None = None
    paid: Money | None = Field(None, description="Null is unknown, not zero.")
    charged: Money | None = Field(None, description="Never taken for a payment.")
    sex: Sex | None = None
    birth_date: Day | None = None
    part: Name | None = Field(
        None, description="The name of the one part that this is: a line's number, say."
    )
    role: Role | None = Field(None, description="Of that part. It is `line` if only `part` is given.")
    parts: Annotated[tuple[Part, ...], Field(max_length=MAX_PARTS)] | None = Field(
        None, description="Several parts at once. The claim's own fields must be what they add up to."
    )
    action: Action | None = None
    replaces: Ids = Field(
        (), description="Ids or aliases of the claim that this corrects, voids or reverses."
    )
    aliases: Ids = Field((), description="Other ids by which a correction may name this claim.")
    natural_key: Name | None = Field(
        None, description="Shared by a claim and its corrections, in a feed that gives each a new id."
    )
    provider: Name | None = Field(None, description="Who billed it. One id from two providers is two claims.")
    backfill: bool = False

    def refusal(self, last_day: dt.date) -> str | None:
        if self.status == "void":
            return None
        if (served := self.service_date) is None:
            parts = self.parts or [Part(role=self.role or "line", name=self.part or "")]
            if self.action == "reversal" or all(map(_may_lack_date, parts)):
                return None
            return "service_date: Field required, unless the claim is void"
        if served > last_day:
            return f"service_date: {IN_THE_FUTURE}"
        for part in self.parts or ():
            if (part.get("service_date") or served) > served and part.get("role") != "detail":
                return "parts: a service_date is after the claim's"
        if self.system is None and any(map(str.strip, self.codes)):
            return "system: Field required, since the claim has codes"
        return None


def _may_lack_date(part: Part) -> bool:
    role, name = part.get("role", "line"), part.get("name", "")
    return role == "detail" or (role == "line" and name.isdecimal() and int(name) > 1)


class Rescore(Contract):
    """Moves a patient's clock forward, since silent weeks move a score."""

    type: Literal["rescore"] = "rescore"
    patient_id: Id
    as_of: Day
    roster_end: Day | None = Field(
        None,
        description="The last day of the patient's latest roster. Coverage that ends on it clears no alert, "
        "since the next roster is late, and coverage that ended before it does so at once.",
    )
    backfill: bool = False

    def refusal(self, last_day: dt.date) -> str | None:
        return f"as_of: {IN_THE_FUTURE}" if self.as_of > last_day else None


class AlertReview(Contract):
    """What a person has decided about a patient's alert. Of two reviews of one target, the later stands.

    `snooze` clears the alert and raises none until the patient's `as_of` reaches `until`. `dismiss` does so
    until a `resume`. Each review is published on `risk.alerts`.
    """

    type: Literal["alert_review"] = "alert_review"
    patient_id: Id
    target: Id
    action: ReviewAction
    until: Day | None = None
    reviewer: Id | None = None
    reviewed_at: dt.datetime | None = Field(
        None, description="In UTC unless it has a zone. By default, the record's timestamp."
    )
    backfill: bool = False

    def refusal(self, last_day: dt.date) -> str | None:
        if self.action == "snooze" and self.until is None:
            return "until: Field required, since the action is snooze"
        if self.reviewed_at and self.reviewed_at.date() > last_day:
            return f"reviewed_at: {IN_THE_FUTURE}"
        return None


class Moved(Contract):
    """A merged patient's history, or a later event of theirs, on its way to the id that stays."""

    type: Literal["moved"] = "moved"
    patient_id: Id
    path: list[Id] = Field(min_length=1, description="The ids that it has passed through, in order.")
    change: str = Field(description="In the state's own format, as base64.")
    backfill: bool = False


_BY_PATIENT = ("patient_id",)
AGENT = Agent(
    topic=topics.CLAIMS,
    events={
        Claim: Keys(_BY_PATIENT, identity=("patient_id", "claim_id", "action", "role", "part")),
        Member: Keys(_BY_PATIENT, identity=_BY_PATIENT),
        Rescore: Keys(_BY_PATIENT),
        AlertReview: Keys(_BY_PATIENT, identity=("patient_id", "target")),
        Merge: Keys(_BY_PATIENT),
        Moved: Keys(_BY_PATIENT, internal=True),
        RescoreAll: Keys((), internal=True),
        RescorePage: Keys((), internal=True),
        Erase: Keys(_BY_PATIENT),
    },
    step="core.claims.step:ClaimsStep",
    jobs=[
        Job(
            "risk",
            "Disease risk, from claims.",
            [
                Output(topics.RISK_SCORES, RiskScore, key=("patient_id", "target")),
                Output(topics.RISK_ALERTS, RiskAlert, key=("patient_id", "target"), shadowed=False),
            ],
        ),
        Job(
            "cost",
            "Next year's cost, from claims or a table.",
            [Output(topics.COST_FORECASTS, CostForecast, key=_BY_PATIENT)],
        ),
    ],
)
