import json
import signal
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.contracts.scores import RiskAlert
from docs.examples import alert_consumer
from docs.examples.alert_consumer import handle, open_memory


def alert(patient, target, sequence):
    return msgspec.to_builtins(
        RiskAlert(
            id=f"claims-0-{sequence}-{target}",
            model="risk-000000000000",
            simulated=True,
            patient_id=patient,
            as_of=None,
            sequence=sequence,
            target=target,
            status="raised" if sequence % 2 else "cleared",
            risk=0.5,
            threshold=0.4,
            reasons=["a reason"],
        )
    )


@given(st.lists(st.tuples(st.sampled_from("pq"), st.sampled_from("xy"), st.integers(0, 6))))
def test_acts_only_on_what_is_newer_than_all_before_it(delivered):
    memory, notified = open_memory(":memory:"), []
    for delivery in delivered:
        handle(alert(*delivery), memory, notified.append)
    news = [
        new
        for place, new in enumerate(delivered)
        if all(old[2] < new[2] for old in delivered[:place] if old[:2] == new[:2])
    ]
    assert notified == [alert(*delivery) for delivery in news]


def test_an_alert_that_could_not_be_sent_is_tried_again():
    memory, notified = open_memory(":memory:"), []
    with pytest.raises(ZeroDivisionError):
        handle(alert("p", "x", 1), memory, lambda _: 1 / 0)
    handle(alert("p", "x", 1), memory, notified.append)
    assert len(notified) == 1


def test_drops_repeats_across_a_restart(settings, sender, tmp_path):
    topic = settings.topic("risk.alerts")

    def acted_on(sequences, lines):
        sender.send_pairs("risk.alerts", [(b"p", json.dumps(alert("p", "x", n)).encode()) for n in sequences])
        sender.flush()
        command = [sys.executable, alert_consumer.__file__, settings.brokers, topic, tmp_path / "seen.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as example:
            try:
                printed = [json.loads(example.stdout.readline())["id"] for _ in range(lines)]
            finally:
                example.send_signal(signal.SIGINT)
        return [int(name.split("-")[2]) for name in printed]

    assert acted_on([1, 1, 4, 5], lines=3) == [1, 4, 5]
    # The interrupt may have come between printing 5 and remembering it.
    assert acted_on([1, 4, 7, 8], lines=2) in ([7, 8], [5, 7])
