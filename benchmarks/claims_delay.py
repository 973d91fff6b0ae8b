"""Delay from a claim to its score, at half of each service's full load."""

import statistics

import numpy as np

from benchmarks.claims import PEERS, REPEATS
from benchmarks.claims_stream.services import Service, servers
from benchmarks.claims_stream.workload import Feed, Workload, train_one_target
from benchmarks.measure import Row, side_by_side

AIM_MILLISECONDS = 50.0
SECONDS = 3.0
_UNIT = "p99 ms"


def run() -> list[Row]:
    with servers() as running:
        workload = Workload(train_one_target(running.folder), Feed.simulate(30_000, years=2))
        ours = Service(running, "ours", workload)
        ours.drain(20_000)
        our_rate = 0.5e6 / ours.drain(50_000).clock
        delays = [ours.delays(our_rate, min(SECONDS, 60_000 / our_rate)) for _ in range(REPEATS)]
        note = f"median {statistics.median(map(statistics.median, delays)):.0f} ms"
        worst = [_p99(each) for each in delays]
        rows = [Row(_work(our_rate, "our"), "the aim", _UNIT, worst, [AIM_MILLISECONDS], 1.0, note)]
        return rows + [
            _beside(ours, Service(running, kind, workload), our_rate)
            for kind in ("quix-prompt", "faust-prompt")
        ]


def _beside(ours: Service, peer: Service, our_rate: float) -> Row:
    name, size, _ = PEERS[peer.kind.partition("-")[0]]
    full_rate = 1e6 / peer.drain(size).clock
    can_hold = full_rate > our_rate
    rate = our_rate if can_hold else full_rate / 2
    worst = side_by_side(
        {"ours": lambda: _p99(ours.delays(rate, SECONDS)), "peer": lambda: _p99(peer.delays(rate, SECONDS))},
        REPEATS,
    )
    note = "" if can_hold else f"it cannot hold our rate: its full load is {full_rate:,.0f} a second"
    return Row(
        _work(rate, "our" if can_hold else "its"), name, _UNIT, worst["ours"], worst["peer"], 1.0, note
    )


def _work(rate: float, whose: str) -> str:
    return f"Claim to score at {rate:,.0f} a second, half of {whose} full load"


def _p99(delays: list[float]) -> float:
    return float(np.percentile(delays, 99))
