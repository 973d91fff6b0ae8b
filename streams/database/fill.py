"""Copies from Redis what a database lacks, for when the outputs have expired from their topics."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection, select, update

from core.contracts import topics
from core.contracts.errors import UserError
from core.contracts.scores import CostForecast, RiskAlert, RiskScore
from core.contracts.suggestions import Suggestions
from core.engine.states import States
from core.engine.step import Step, encode
from core.worklist.snapshot import PatientSnapshot, patient_snapshot, standing_alert, visit_snapshot
from streams.clients.kafka import Cluster
from streams.clients.state_store import Store
from streams.database import rows, schema
from streams.database.bulk import among
from streams.database.changes import Changes
from streams.database.connection import Database
from streams.database.writer import Writer
from streams.worker.steps import Steps, WorkerPlan

_TOPICS = {
    RiskScore: topics.RISK_SCORES,
    RiskAlert: topics.RISK_ALERTS,
    CostForecast: topics.COST_FORECASTS,
    Suggestions: topics.SUGGESTIONS,
}


def fill(cluster: Cluster, plan: WorkerPlan, location: str, progress: Callable[[str], None]) -> Counter[str]:
    """Safe while the workers run. Returns the number of outputs that it added or mended, by topic."""
    store, counts, now = Store(cluster.settings), Counter[str](), time.time_ns() // 10**6
    partitions = {
        name: store.checkpoints(name, cluster.partition_count(name))
        for name in (topics.CLAIMS, topics.VISITS)
    }
    served = {name: checkpoints for name, checkpoints in partitions.items() if any(checkpoints)}
    if not served or not all(map(all, served.values())):
        raise UserError("Redis does not have every partition's state: start the workers first")
    with Database(location, writable=True) as database, Database(location) as reader:
        writer = Writer(database, cluster.pseudonyms)
        writer.write(Changes())
        for name, checkpoints in served.items():
            steps = Steps(plan, name, cluster.pseudonyms)
            # Each was read before its states are, so they include every event before it.
            for partition, at in enumerate(filter(None, checkpoints)):
                sequence, step = at.first_sequence + at.offset - 1, steps(at.live)
                for page in store.scan(store.key(name, partition)):
                    states = store.states(name, partition)
                    with reader.transaction() as connection:
                        if name == topics.VISITS:
                            lacking = list(
                                _lacking_visits(connection, visit_snapshot(page, states, step, sequence))
                            )
                        else:
                            found = patient_snapshot(page, states, steps(at.live, shadow=True), sequence, now)
                            lacking = [
                                *_lacking_scores(connection, found, sequence),
                                *_lacking_alerts(connection, found, step, store.states(name, partition)),
                            ]
                    counts += _write(writer, lacking, now)
                    progress(f"{name}[{partition}]: {counts.total():,} outputs so far")
        with writer.transaction() as connection:
            connection.execute(update(schema.site).values(has_gaps=False))
    return counts


def _write(writer: Writer, messages: list[Any], now: int) -> Counter[str]:
    changes, counts = Changes(were_published=False), Counter[str]()
    for contract, topic in _TOPICS.items():
        values = [encode(message) for message in messages if isinstance(message, contract)]
        changes.add(topic, values, [now] * len(values))
        counts[topic] = len(values)
    if messages:
        writer.write(changes)
    return counts


def _stored(connection: Connection, table: Any, patients: Mapping[str, object]) -> Any:
    return connection.execute(select(table).where(among(connection, table.c.patient_id, patients)))


def _lacking_scores(connection: Connection, found: PatientSnapshot, sequence: int) -> Iterator[Any]:
    stored = {row.patient_id: row for row in _stored(connection, schema.patient_scores, found.notes)}
    for patient_id, scores in found.scores.items():
        row, as_of = stored.get(patient_id), next(iter(scores.values())).as_of
        if not row or (row.as_of, rows.unpack_scores(row.scores)) != (as_of, rows.packed(scores)):
            yield from scores.values()
    costs = {row.patient_id: row for row in _stored(connection, schema.forecasts, found.notes)}
    for forecast in found.forecasts:
        if (row := costs.get(forecast.patient_id)) is None or (row.as_of, row.expected) != (
            forecast.as_of,
            forecast.expected,
        ):
            yield forecast
    merged = {row.patient_id for row in _stored(connection, schema.merges, found.notes)}
    for patient_id, notes in found.notes.items():
        if notes.merged_into and patient_id not in merged:
            head = "fill", patient_id, None, sequence, "", False
            yield CostForecast(*head, "merged", None, None, None, [], merged_into=notes.merged_into)
            for target in rows.unpack_scores(stored[patient_id].scores) if patient_id in stored else ():
                yield RiskScore(*head, target, "merged", None, False, merged_into=notes.merged_into)


def _lacking_alerts(
    connection: Connection, found: PatientSnapshot, step: Step[Any], states: States
) -> Iterator[Any]:
    def state(is_open: bool, action: str | None) -> tuple[bool, str | None]:
        return is_open, None if action == "resume" else action

    stored = {
        (row.patient_id, row.target): state(row.status == "raised", row.review_action)
        for row in _stored(connection, schema.alerts, found.scores)
    }
    for patient_id, scores in found.scores.items():
        inspected = None
        for target, score in scores.items():
            review = found.review(patient_id, target)
            is_lacking = stored.get((patient_id, target), (False, None)) != state(
                score.alerting, review.action if review else None
            )
            if (
                is_lacking
                and (inspected := inspected or step.inspect(patient_id, states))
                and inspected.get("risk")
            ):
                yield standing_alert(score, review, inspected)


def _lacking_visits(connection: Connection, found: list[Suggestions]) -> Iterator[Any]:
    own = select(schema.visits.c.message).where(
        among(connection, schema.visits.c.txn, {visit.txn for visit in found})
    )
    stored = (msgspec.json.decode(message, type=Suggestions) for message in connection.scalars(own))
    same = {encode(msgspec.structs.replace(visit, id="", revision=0, merged_from=None)) for visit in stored}
    return (visit for visit in found if encode(msgspec.structs.replace(visit, id="", revision=0)) not in same)
