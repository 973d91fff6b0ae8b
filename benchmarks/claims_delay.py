"""Delay from a claim to its score, at half of each service's full load."""

import gc
import statistics

import numpy as np

from benchmarks.claims import PEERS
from benchmarks.claims_stream.services import Service, servers
from benchmarks.claims_stream.workload import Feed, Workload, train_one_target
from benchmarks.measure import Row, side_by_side

AIM_MILLISECONDS = 50.0
# Long enough to take in each service's periodic work.
SECONDS = 6.0
REPEATS = 5
_UNIT = "p99 ms"
# However fast the machine, the feed must last for every repeat.
_PATIENTS, _MAX_CLAIMS = 70_000, 36_000
_SHARES = {"an eighth": 1 / 8, "a quarter": 1 / 4, "half": 1 / 2}
_PROMPT_PEERS = ("quix-prompt", "faust-prompt")


def run() -> list[Row]:
    with servers() as running:
        workload = Workload(train_one_target(running.folder), Feed.simulate(_PATIENTS, years=2))
        # A collection here would hold up the feed, and count as the service's delay.
        gc.freeze()
        ours = Service(running, "ours", workload)
        ours.drain(20_000)
        full_rate = 1e6 / ours.drain(60_000).clock
        rows = [_beside(ours, Service(running, kind, workload), full_rate / 2) for kind in _PROMPT_PEERS]
        return rows + [_alone(ours, full_rate, share) for share in _SHARES]


def _alone(ours: Service, full_rate: float, share: str) -> Row:
    rate = full_rate * _SHARES[share]
    delays = [_delays(ours, rate) for _ in range(REPEATS)]
    note = f"median {statistics.median(map(statistics.median, delays)):.0f} ms"
    worst = [_p99(each) for each in delays]
    return Row(_work(rate, f"{share} of our"), "the aim", _UNIT, worst, [AIM_MILLISECONDS], 1.0, note)


def _beside(ours: Service, peer: Service, our_rate: float) -> Row:
    name, size, _ = PEERS[peer.kind.partition("-")[0]]
    full_rate = 1e6 / peer.drain(size).clock
    can_hold = full_rate > our_rate
    rate = our_rate if can_hold else full_rate / 2
    for service in (ours, peer):
        # The broker compiles its code for small requests only once it has had some.
        _delays(service, rate)
    worst = side_by_side(
        {"ours": lambda: _p99(_delays(ours, rate)), "peer": lambda: _p99(_delays(peer, rate))},
        REPEATS,
    )
    note = "" if can_hold else f"it cannot hold our rate: its full load is {full_rate:,.0f} a second"
    return Row(
        _work(rate, "half of our" if can_hold else "half of its"),
        name,
        _UNIT,
        worst["ours"],
        worst["peer"],
        1.0,
        note,
    )


def _delays(service: Service, rate: float) -> list[float]:
    return service.delays(rate, min(SECONDS, _MAX_CLAIMS / rate))


def _work(rate: float, share: str) -> str:
    return f"Claim to score at {rate:,.0f} a second, {share} full load"


def _p99(delays: list[float]) -> float:
    return float(np.percentile(delays, 99))
