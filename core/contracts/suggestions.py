"""What the coding agent publishes. A field with a default is absent from older messages."""

import datetime as dt
from typing import Annotated, Literal

import msgspec

from core.contracts.agent import Probability, about

MAX_SUGGESTIONS = 20
MAX_EVIDENCE = 3

Rule = Literal[
    "unknown",
    "not_billable",
    "sex",
    "age",
    "excludes1",
    "principal",
    "combination",
    "side",
    "encounter",
    "uncertain",
    "symptom",
    "code_first",
    "use_additional",
]
Verdict = Literal["supported", "doubtful", "too_rare", "against_rule", "no_evidence"]


class Quote(msgspec.Struct, gc=False):
    """A phrase of a note or report: its text from `start` to `end`."""

    text: str
    note_id: Annotated[str | None, about("Null for a report.")]
    source: Annotated[str, about("Which of the visit's texts it is from. It outlasts amendments.")]
    start: Annotated[int, about("In code points, from the start of the text.", ge=0)]
    end: Annotated[int, about("Exclusive.", gt=0)]


class Suggestion(msgspec.Struct, gc=False):
    """A prompt to check the record, never a code to bill."""

    code: Annotated[str, about("Upper case, with no dot.")]
    title: str
    probability: Annotated[Probability, about("That the finished visit will have this code.")]
    evidence: Annotated[list[str], about("Strongest first.", min_length=1, max_length=MAX_EVIDENCE)]
    basis: Annotated[
        Literal["text", "record", "history"],
        about(
            "`text`: a note or report names it. `record`: drugs, results or other items point to it. "
            "`history`: only an earlier visit has it, so it must be documented before it is coded."
        ),
    ] = "record"
    quotes: Annotated[list[Quote], about("Where the text names it.", max_length=MAX_EVIDENCE)] = []


class Breach(msgspec.Struct, gc=False):
    rule: Rule
    reason: str


class Check(msgspec.Struct, gc=False):
    code: Annotated[str, about("As it was recorded.")]
    support: Annotated[Probability, about("How well the record fits the code; 0.5 is no opinion.")]
    verdict: Verdict
    reason: str
    rule: Rule | None
    likelier: Annotated[str | None, about("A code that fits better, or that the rule asks for.")]
    title: Annotated[str, about("Empty for an unknown code.")] = ""
    principal: bool = False
    present_on_admission: Annotated[str | None, about("As it was recorded.")] = None
    evidence: Annotated[list[str], about("What the verdict rests on.", max_length=MAX_EVIDENCE)] = []
    quotes: Annotated[list[Quote], about("The phrases among that.", max_length=MAX_EVIDENCE)] = []
    other_breaches: Annotated[list[Breach], about("Rules that it breaks besides `rule`.")] = []


class MovedTo(msgspec.Struct, gc=False):
    setting: Literal["opd", "ipd"]
    txn: str


class Review(msgspec.Struct, gc=False):
    """A coder's latest decision on a code."""

    code: Annotated[str, about("Upper case, with no dot.")]
    action: Literal["accept", "reject"]
    title: str
    by: str | None
    at: dt.datetime
    outdated: Annotated[bool, about("It accepted a code that the text named, and no longer names.")] = False


class Suggestions(msgspec.Struct, gc=False):
    """One revision of a visit. It replaces every lower revision with the same setting and TXN."""

    id: str
    model: str
    setting: Literal["opd", "ipd"]
    txn: str
    revision: int
    status: Annotated[
        Literal["scored", "no_evidence", "void", "erased"],
        about("Only `scored` has suggestions. `no_evidence` is an empty visit, or only unknown items."),
    ]
    partial: Annotated[bool, about("Earlier parts of the visit had expired, and were not read.")]
    unknown_items: Annotated[int, about("Drugs, tests and fields that the model never met.", ge=0)]
    suggestions: Annotated[list[Suggestion], msgspec.Meta(max_length=MAX_SUGGESTIONS)]
    checks: list[Check]
    patient_id: Annotated[str | None, about("Null if no part has named the patient, and once erased.")] = None
    date: dt.date | None = None
    discharge_date: dt.date | None = None
    moved_to: Annotated[MovedTo | None, about("For a void visit, the one that its parts have joined.")] = None
    notes: Annotated[list[str], about("The `note_id` of each note that was read.")] = []
    reviews: list[Review] = []
    merged_from: Annotated[
        str | None, about("The id whose merge into `patient_id` caused this revision.")
    ] = None
