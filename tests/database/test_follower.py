"""The follower on real Kafka, fed with outputs directly."""

import datetime as dt
import threading
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import update

from core.contracts import topics
from core.contracts.errors import Outage
from core.engine.publishing import spread_erasure
from streams.clients.kafka import Cluster
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.database.follower import Follower
from streams.database.queries.status import database_status
from streams.database.schema import site
from streams.database.writer import Writer
from streams.monitoring.lag import LagReader
from streams.settings import Settings
from tests.database.fixtures import Store
from tests.database.outputs import alerted, forecast, note, visit
from tests.servers import delete_topics, expire

pytestmark = pytest.mark.real


@pytest.fixture
def sender(real_kafka):
    settings = Settings(
        brokers=real_kafka, topic_prefix=f"test-{uuid.uuid4().hex[:8]}.", partitions=2, secret="s" * 32
    )
    yield (sender := Sender(settings))
    delete_topics(sender.cluster)


def publish(sender, patients, sequence=1):
    for p in patients:
        own = *alerted(p, 0.5, sequence), forecast(p, 9.0, sequence), visit(f"v-{p}", p, sequence)
        for topic, value, _ in (*own, note(f"n-{p}", p, f"all about {p}", sequence)):
            sender.send_one(topic, p.encode(), value)
    sender.flush()


@contextmanager
def following(sender, location):
    """Gives the errors that ended it. It is started again after each, as a worker would."""
    stopping, errors = threading.Event(), []

    def run():
        while not stopping.is_set():
            try:
                Follower(Cluster(sender.cluster.settings), location, stopping).run(lambda: None)
            except Exception as error:
                errors.append(error)

    (thread := threading.Thread(target=run)).start()
    try:
        yield errors
    finally:
        stopping.set()
        thread.join()


def eventually(store, query, expected):
    def rows():
        try:
            return store.sql(query)
        except Outage:
            return None

    retry_until(lambda: rows() == expected, 60)
    assert rows() == expected


def test_two_followers_share_one_lease_and_lose_nothing_to_crashes(sender, location, monkeypatch):
    store, apply, calls = Store(location), Writer.apply, []

    def crash_after_some_rows(writer, connection, changes):
        apply(writer, connection, changes)
        if len(changes) and len(calls) < 2:
            calls.append(1)
            raise ZeroDivisionError

    monkeypatch.setattr(Writer, "apply", crash_after_some_rows)
    patients = [f"patient-{n}" for n in range(50)]
    publish(sender, patients)
    with ExitStack() as first, following(sender, location) as errors:
        others = first.enter_context(following(sender, location))
        eventually(store, "SELECT count(*) FROM note_segments", [(50,)])
        publish(sender, patients, 2)
        publish(sender, patients[:9], 1)
        first.close()
        # A topic that did not exist when it started.
        topic, value, _ = note("late", "patient-0", "text", topic="New")
        sender.send_one(topic, b"late", value)
        sender.flush()
        eventually(store, "SELECT count(*) FROM note_segments", [(51,)])
        for view in ("current_scores", "current_forecasts"):
            eventually(store, f"SELECT count(*), min(sequence) FROM {view}", [(50, 2)])
        with LagReader(sender.cluster, [topics.RISK_SCORES], "database") as lag:
            assert retry_until(lambda: not lag.read()[0].messages, 60)
        assert retry_until(lambda: not store.ask(database_status).warnings(), 60)
    assert [type(error) for error in errors + others] == [ZeroDivisionError] * 2


def test_a_refill_keeps_an_erased_patient_out_and_says_what_had_expired(sender, tmp_path):
    store = Store(location := str(tmp_path / "site.db"))
    publish(sender, ["stays", "erased-one"])

    def is_nowhere():
        return not any(
            b"erased-one" in file.read_bytes()
            for file in tmp_path.glob("site.db*")
            if file.suffix != ".db-shm"
        )

    with following(sender, location) as errors:
        eventually(store, "SELECT count(*) FROM note_segments", [(2,)])
        # Only the keyed hash comes, as for a visit that has left Redis.
        spread_erasure(sender, sender.cluster.pseudonyms("erased-one"))
        sender.flush()
        with LagReader(sender.cluster, [topics.ERASURES], "database") as lag:
            assert retry_until(lambda: not lag.read()[0].messages, 60)
    assert is_nowhere()
    assert not store.ask(database_status).has_gaps
    expire(sender.cluster, topics.COST_FORECASTS, dict(enumerate(sender.cluster.ends(topics.COST_FORECASTS))))
    with following(sender, location) as errors:
        for file in tmp_path.glob("site.db*"):
            Path.unlink(file)
        eventually(
            store,
            "SELECT patient_id FROM note_segments UNION ALL SELECT patient_id FROM open_alerts",
            [("stays",)] * 2,
        )
    assert is_nowhere()
    assert store.ask(database_status).has_gaps
    assert all(isinstance(error, Outage) for error in errors)


def test_a_killed_writers_lease_is_taken_once_it_ends(sender, location):
    store = Store(location, sender.cluster.pseudonyms)
    publish(sender, ["p"])
    until = dt.datetime.now(dt.UTC).replace(microsecond=0) + dt.timedelta(seconds=3)
    with store.writer.transaction() as connection:
        connection.execute(update(site).values(writer="killed", lease_until=until))
    with following(sender, location) as errors:
        eventually(store, "SELECT patient_id FROM current_scores", [("p",)])
        assert dt.datetime.now(dt.UTC) >= until
    assert not errors
