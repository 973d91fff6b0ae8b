"""Reviews go through the log like any event, and count as made once the database shows them."""

import asyncio
import datetime as dt
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from pydantic import ValidationError
from sqlalchemy import Connection

from core.contracts import agents
from core.contracts.agent import about
from core.contracts.claims import AlertReview
from core.contracts.decoding import describe_invalid
from core.contracts.errors import Outage, UserError
from core.contracts.scores import ReviewAction
from core.contracts.visits import CodeReview
from core.icd.codes import looks_like_icd10, normalise
from streams.console.access import Viewer
from streams.console.backend import Backend, Refusal
from streams.database.queries.paging import Text
from streams.database.queries.patients import PatientRequest
from streams.database.queries.reviews import Decision, alert_decision, code_decision
from streams.database.queries.visits import VisitRequest, visit_detail

if TYPE_CHECKING:
    from confluent_kafka import Producer

    from streams.clients.kafka import Cluster

SECONDS_TO_SEND, SECONDS_TO_CONFIRM = 5, 10


class AlertReviewRequest(PatientRequest):
    target: Text
    action: ReviewAction
    until: Annotated[dt.date | None, about("A snooze needs it.")] = None


class CodeReviewRequest(VisitRequest):
    code: Text
    action: Literal["accept", "reject"]


class Receipt(msgspec.Struct):
    confirmed: Annotated[
        bool, about("It was applied and published. If false, the status is 202: it waits in the log.")
    ]
    reviewer: str
    reviewed_at: dt.datetime


class Submitter:
    """For one event loop, which it never blocks."""

    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    @cached_property
    def _producer(self) -> "Producer":
        return self._cluster.producer({"message.timeout.ms": SECONDS_TO_SEND * 1_000, "linger.ms": 0})

    async def submit(self, event: AlertReview | CodeReview) -> None:
        """Returns once Kafka has acknowledged it. After an Outage it may still have arrived."""
        topic, reports = self._cluster.settings.topic(agents.INPUT_OF_EVENT[event.type]), list[Any]()
        key, value = agents.routing_key(event), event.model_dump_json(exclude_none=True)
        self._producer.produce(topic, value, key, on_delivery=lambda error, _: reports.append(error))
        deadline = time.monotonic() + SECONDS_TO_SEND + 2
        while not reports and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
            self._producer.poll(0)
        if not reports or reports[0] is not None:
            raise Outage("Kafka did not take the review. It is safe to make it again")


async def review_alert(backend: Backend, viewer: Viewer, asked: AlertReviewRequest) -> Receipt:
    if asked.action == "snooze" and not (asked.until and asked.until > dt.datetime.now(dt.UTC).date()):
        raise UserError("until: a snooze needs a day after today")
    until = asked.until if asked.action == "snooze" else None
    fields = msgspec.structs.asdict(asked) | {"until": until, "reviewer": viewer.name}
    return await _review(
        backend,
        viewer,
        asked.action,
        lambda connection: alert_decision(connection, asked.patient_id, asked.target),
        lambda at: AlertReview(**fields, reviewed_at=at),
    )


async def review_code(backend: Backend, viewer: Viewer, asked: CodeReviewRequest) -> Receipt:
    code = normalise(asked.code)
    if not looks_like_icd10(code) and (found := await backend.ask(visit_detail, asked)):
        # A feed's wrong code must be open to review, and a site's own list may have any shape.
        codes = [
            each.code
            for listed in (found.visit.checks, found.visit.suggestions, found.visit.reviews)
            for each in listed
        ]
        if code not in map(normalise, codes):
            raise UserError("code: not an ICD-10 code")
    return await _review(
        backend,
        viewer,
        asked.action,
        lambda connection: code_decision(connection, asked, code),
        lambda at: CodeReview(**msgspec.structs.asdict(asked), by=viewer.name, at=at),
    )


async def _review(
    backend: Backend,
    viewer: Viewer,
    action: str,
    standing: Callable[[Connection], Decision | None],
    event_at: Callable[[dt.datetime], AlertReview | CodeReview],
) -> Receipt:
    submitter = backend.require_live().submitter
    if (before := await backend.ask(standing)) is None:
        raise Refusal(404, "there is no such current score or visit")
    # The later review stands, so this one must be later than any that its maker could have seen.
    at = dt.datetime.now(dt.UTC).replace(microsecond=0)
    at = max(at, before.at + dt.timedelta(seconds=1)) if before.at else at
    try:
        await submitter.submit(event_at(at))
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from None
    deadline, wait = time.monotonic() + SECONDS_TO_CONFIRM, 0.03
    while time.monotonic() < deadline:
        await asyncio.sleep(wait := min(1.2 * wait, 0.5))
        try:
            now = await backend.ask(standing, lane="status")
        except Outage:
            continue
        if now == Decision(action, viewer.name, at):
            return Receipt(True, viewer.name, at)
        if now and now.at and now.at >= at:
            raise Refusal(409, "someone else reviewed it at the same moment, and theirs stands")
    return Receipt(False, viewer.name, at)
