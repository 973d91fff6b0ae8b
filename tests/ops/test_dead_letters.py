import datetime as dt
import json

from confluent_kafka import murmur2

from tests.ops.running import eventually, note


def bury(sender, offset, value, reason="event: could not be processed", *extra):
    headers = [("topic", "notes"), ("partition", "0"), ("offset", str(offset)), ("reason", reason), *extra]
    sender.send_one("dead-letters", None, value, headers=headers)
    sender.flush()


def listed(chartstream, *options):
    lines = chartstream("dead-letters", "list", "--json", *options).stdout.splitlines()
    return sorted(json.loads(line)["id"] for line in lines)


def test_lists_and_shows_what_a_worker_refused(sender, chartstream, start_worker):
    bad = [b"\xffnot JSON, MARKER", note("MARKER", version="MARKER")]
    for value in bad:
        sender.send_one("notes", b"MARKER", value, partition=2)
    sender.flush()
    start_worker().wait_for("dead_letters_total", "notes", value=2)

    assert listed(chartstream) == ["notes:2:0", "notes:2:1"]
    assert listed(chartstream, "--reason", "VERSION") == ["notes:2:1"]
    assert listed(chartstream, "--topic", "claims") == []
    summary = chartstream("dead-letters", "list").stdout
    assert summary.startswith("2 dead letters")
    assert "note.version" in summary
    assert "MARKER" not in summary
    assert chartstream("dead-letters", "show", "notes:2:0").stdout_bytes == bad[0] + b"\n"
    assert "no dead letter" in chartstream("dead-letters", "show", "notes:2:7", status=1).stderr
    assert "Left 2 that are still invalid" in chartstream("dead-letters", "replay", "--all").stdout


def test_a_replayed_event_reaches_its_partition_and_is_applied(cluster, sender, chartstream, start_worker):
    home = murmur2(b"n1", 3)
    # Its partition has already taken a later forwarded record, so a copy of this header would be a repeat.
    sender.send_one("notes", b"n1", note("n1"), headers=[("chartstream-origin", b"0:9")])
    bury(sender, 0, note("n1", version=2), "event: crashed", ("chartstream-origin", b"0:5"))
    worker = start_worker()

    assert chartstream("dead-letters", "replay", "--all").stdout == "Replayed 1\n"
    assert [(m.partition(), m.key()) for m in cluster.read_all("notes")] == [(home, b"n1")] * 2
    worker.wait_for("events_total", "notes", value=2)
    eventually(
        lambda: 2 in {json.loads(m.value())["version"] for m in cluster.read_all("note.segments.History")}
    )


def test_each_is_replayed_once_and_in_its_first_order(cluster, sender, chartstream):
    for offset in (3, 1, 2, 1):
        bury(sender, offset, note("n1", text=f"draft {offset}"))
    bury(sender, 4, None, "event: crashed", ("omitted", "too large"))
    sender.send_one("dead-letters", None, b"from another writer")
    sender.flush()

    chartstream("dead-letters", "replay", status=2)
    assert chartstream("dead-letters", "replay", "--all", "--dry-run").stdout.startswith("Would replay 3\n")
    assert not cluster.partition_count("notes")
    assert "Left 1 that were too large" in chartstream("dead-letters", "replay", "--all").stdout
    assert chartstream("dead-letters", "replay", "--all").stdout.startswith("Replayed 0\n")
    assert [json.loads(m.value())["text"] for m in cluster.read_all("notes")] == [
        "draft 1",
        "draft 2",
        "draft 3",
    ]
    assert listed(chartstream) == ["notes:0:4"]
    assert len(listed(chartstream, "--replayed")) == 4
    assert chartstream("dead-letters", "replay", "notes:0:2").stdout == "Replayed 1\n"
    assert "tail notes --partition 0 --offset 4" in chartstream("dead-letters", "show", "notes:0:4").stderr


def test_a_date_that_was_in_the_future_stays_refused_once_it_has_passed(cluster, sender, chartstream):
    refused = dt.datetime.now(dt.UTC) - dt.timedelta(days=6)
    for offset, days_ahead in enumerate([0, 4]):
        day = (refused + dt.timedelta(days=days_ahead)).date().isoformat()
        claim = {"type": "claim", "patient_id": "p", "claim_id": f"c{offset}", "service_date": day}
        headers = [("topic", "claims"), ("partition", "0"), ("offset", str(offset)), ("reason", "future")]
        stamp = int(refused.timestamp() * 1000)
        sender.send_one("dead-letters", None, json.dumps(claim).encode(), headers=headers, timestamp=stamp)
    sender.flush()
    assert "Left 1 that are still invalid" in chartstream("dead-letters", "replay", "--all").stdout
    assert [json.loads(message.value())["claim_id"] for message in cluster.read_all("claims")] == ["c0"]
