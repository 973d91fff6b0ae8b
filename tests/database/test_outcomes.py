"""`outcomes` of a run, against a plain count of its claims and alerts."""

import datetime as dt
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from hypothesis import example, given, settings
from hypothesis import strategies as st

from core.contracts.merges import Merge
from core.history.days import NO_DAY
from core.history.scorers import SCORED
from streams.database.queries.outcomes import OutcomesRequest, alert_outcomes
from streams.database.run_sink import RunDatabase
from tests.claims.feeds import claim, day, rescore, void
from tests.claims.service import Claims
from tests.claims.toy_models import ToyRisk, diabetes_days
from tests.database.fixtures import Store

HORIZON, LAST_DAY, IDS = 364, 1_200, "abc"


@dataclass
class DatedRisk(ToyRisk):
    """Two claims in 100 days raise an alert. An E11 code is a diagnosis, and an admission that can recur."""

    targets: tuple = ("diabetes", "admission")
    per_claim: float = 0.24
    lookback_days: int = 100

    def score(self, histories, as_of, memos):
        scores = super().score(histories, as_of, memos)
        kept = (memos.data[start:stop].view(np.int32) for start, stop in zip(*memos[1:], strict=True))
        shown = [[*days, *diabetes_days(histories, row)] or [NO_DAY] for row, days in enumerate(kept)]
        scores.status[as_of != NO_DAY, 1] = SCORED
        earlier = [(row, 1, on) for row, own in enumerate(shown) for on in own if on < max(own)]
        return scores._replace(
            outcome_day=np.array([(min(own), max(own)) for own in shown], np.int32),
            earlier_events=np.array(earlier, np.int64).reshape(-1, 3),
        )


ON = st.integers(0, 9).map(lambda n: n * 91) | st.integers(0, 900)
CLAIMS = st.lists(st.tuples(ON, st.sampled_from(IDS), st.sampled_from(["I10", "I10", "E11.9"])), max_size=14)
DELAYS = st.lists(st.sampled_from([0, 0, 300]), min_size=14, max_size=14)
VOIDS = st.dictionaries(st.integers(0, 13), st.sampled_from([1, 50, 400]), max_size=3)
MERGES = st.lists(st.tuples(ON, st.sampled_from(IDS), st.sampled_from(IDS)), max_size=3)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(CLAIMS, MERGES, DELAYS, VOIDS)
@example([(0, "a", "I10"), (1, "a", "I10"), (9, "a", "E11.9")], [], [0] * 3, {2: 50})
@example([(0, "a", "I10"), (1, "a", "I10"), (9, "a", "E11.9")], [(20, "a", "b")], [0] * 3, {2: 50})
@example([(0, "a", "I10"), (1, "a", "I10"), (9, "c", "E11.9")], [(2, "a", "b"), (3, "b", "c")], [0] * 3, {})
@example([(0, "a", "I10"), (1, "a", "I10"), (9, "a", "E11.9")], [(2, "a", "b"), (3, "b", "a")], [0] * 3, {})
@example(
    [(0, "a", "I10"), (1, "a", "I10"), (9, "a", "E11.9"), (800, "b", "E11.9")], [(900, "a", "b")], [0] * 4, {}
)
@example([(0, "a", "I10"), (1, "a", "I10"), (300, "a", "E11.9"), (400, "a", "E11.9")], [], [0, 0, 300, 0], {})
def test_every_alert_that_came_true_is_counted(claims, merges, delays, voids):
    service, person = Claims(DatedRisk()), {id_: id_ for id_ in IDS}
    dated = [(on + delays[n], claim(n, on, id_, codes=[code])) for n, (on, id_, code) in enumerate(claims)]
    dated += [
        (on + voids[n], void(n, each.patient_id, version=2))
        for n, (on, each) in enumerate(dated)
        if n in voids
    ]
    standing = [each for n, each in enumerate(claims) if n not in voids]
    dated += [(on, Merge(patient_id=old, into=new)) for on, old, new in merges if old != new]
    for _, event in sorted(dated, key=lambda pair: pair[0]):
        service.send(event)
    for _, old, new in merges:
        person = {id_: person[new] if whose == person[old] else whose for id_, whose in person.items()}
    service.send(*(rescore(LAST_DAY, id_) for id_ in IDS))

    expected = Counter()
    for alert in (each for each in service.outputs["risk.alerts"] if each["status"] == "raised"):
        target, raised = alert["target"], dt.date.fromisoformat(alert["as_of"])
        own = (
            on for on, id_, code in standing if code == "E11.9" and person[id_] == person[alert["patient_id"]]
        )
        leads = sorted((day(on) - raised).days for on in own)
        is_too_late = target == "diabetes" and any(lead <= 0 for lead in leads)
        expected[target, "alerts"] += 1
        expected[target, "too_late"] += is_too_late
        expected[target, "came_true"] += not is_too_late and any(0 < lead <= HORIZON for lead in leads)
        expected[target, "due"] += not is_too_late and (day(LAST_DAY) - raised).days >= HORIZON

    with tempfile.TemporaryDirectory() as folder:
        with RunDatabase(path := Path(folder) / "run.db") as database:
            for topic in ("risk.scores", "risk.alerts"):
                own = service.outputs[topic]
                database.write(topic, [(each["patient_id"].encode(), orjson.dumps(each)) for each in own])
        found = Store(str(path)).ask(alert_outcomes, OutcomesRequest()).items
    names = "alerts", "too_late", "came_true", "due"
    assert Counter({(each.target, name): getattr(each, name) for each in found for name in names}) == expected
