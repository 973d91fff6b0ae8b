"""What one agent's loop reports, and the metrics and health that follow from it."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from core.log.advance import Advance, Records
from core.step import Outcome
from streams.ops import metrics as m
from streams.ops.drift import RecentCounts, stability_index
from streams.status import AgentStatus

Health = Literal["starting", "working", "waiting", "paused", "stuck"]
_UNKNOWN = "unknown_"


def field_at_fault(reason: str) -> str:
    """A dead letter's first field, without list positions, so that there are few different ones."""
    path = re.sub(r"\.\d+", "", reason.partition(":")[0])
    return path if re.fullmatch(r"[a-z0-9_.]{1,60}", path) else "other"


class AgentWatch:
    """Call `retried` and `committed` from the agent's own thread; the rest may be read from any."""

    def __init__(self, status: AgentStatus, metrics: m.Metrics, stuck_seconds: float) -> None:
        self.status = status
        self.topic = topic = status.topic
        self._metrics = metrics
        self._stuck_seconds = stuck_seconds
        self._histograms: dict[str, tuple[list[float], RecentCounts]] = {}
        self._unknown: dict[str, RecentCounts] = {}
        # A series that starts at zero lets Prometheus see its first increase.
        for metric in (m.EVENTS, m.DEAD_LETTERS, m.FORWARDED, m.RETRIES, m.CACHE_REBUILDS):
            metrics[metric].labels(topic)
        metrics[m.PARTITIONS].labels(topic).set_function(lambda: len(status.checkpoints))
        metrics[m.PAUSED].labels(topic).set_function(lambda: status.paused)
        metrics[m.READY].labels(topic).set_function(lambda: self.health == "working")
        metrics[m.LOOP_AGE].labels(topic).set_function(lambda: time.monotonic() - status.last_turn)

    @property
    def health(self) -> Health:
        """Waiting out an outage is not being stuck: a restart would not mend it."""
        status = self.status
        if time.monotonic() - status.last_turn > self._stuck_seconds:
            return "stuck"
        if status.paused:
            return "paused"
        if status.trouble:
            return "waiting"
        return "working" if status.joined else "starting"

    @property
    def models(self) -> Counter[tuple[str, str]]:
        """How many of the agent's partitions have each role and version."""
        return Counter(
            (role, version)
            for checkpoint in self.status.checkpoints.values()
            for role, versions in (("live", checkpoint.live), ("shadow", checkpoint.shadow))
            for version in versions.values()
        )

    def retried(self) -> None:
        self._metrics[m.RETRIES].labels(self.topic).inc()

    def committed(
        self,
        records: Records,
        advance: Advance,
        seconds: float,
        expected_histograms: Mapping[str, Sequence[float]],
    ) -> None:
        """Count a batch, once it is stored. The cost does not grow with its valid events."""
        metrics, topic = self._metrics, self.topic
        metrics[m.EVENTS].labels(topic).inc(len(records.offsets))
        metrics[m.BATCH_SECONDS].labels(topic).observe(seconds)
        if records.timestamps and records.timestamps[0] > 0:
            metrics[m.LATENCY].labels(topic).observe(max(0, time.time() - records.timestamps[0] / 1000))
        if advance.misplaced:
            metrics[m.FORWARDED].labels(topic).inc(len(advance.misplaced))
        for reason, count in Counter(advance.dead.values()).items():
            metrics[m.DEAD_LETTERS].labels(topic).inc(count)
            metrics[m.DEAD_LETTER_CAUSES].labels(topic, field_at_fault(reason)).inc(count)
        for output, messages in advance.outcome.messages.items():
            metrics[m.OUTPUTS].labels(topic, output).inc(len(messages))
        self._count(advance.outcome.counts)
        self._compare(advance.outcome, expected_histograms)

    def _count(self, counts: Counter[str]) -> None:
        """`unknown_<kind>` beside `<kind>`, which includes them, gives a share."""
        for what, count in counts.items():
            if what == "cache_rebuilds":
                self._metrics[m.CACHE_REBUILDS].labels(self.topic).inc(count)
            else:
                self._metrics[m.STEP_COUNTS].labels(self.topic, what).inc(count)
            if what not in self._unknown and _UNKNOWN + what in counts:
                self._unknown[what] = RecentCounts(2)
        for kind, recent in self._unknown.items():
            unknown = counts[_UNKNOWN + kind]
            recent.add([unknown, counts[kind] - unknown])
            if (shares := recent.shares()) is not None:
                self._metrics[m.UNKNOWN_SHARE].labels(self.topic, kind).set(shares[0])

    def _compare(self, outcome: Outcome, expected_histograms: Mapping[str, Sequence[float]]) -> None:
        for name in self._histograms.keys() - expected_histograms.keys():
            self._forget_drift(name)
        for name, bins in outcome.histograms.items():
            expected = list(expected_histograms.get(name, ()))
            if name in self._histograms and self._histograms[name][0] != expected:
                self._forget_drift(name)
            if len(expected) == len(bins):
                _, recent = self._histograms.setdefault(name, (expected, RecentCounts(len(bins))))
                recent.add(bins)
                if (shares := recent.shares()) is not None:
                    self._metrics[m.DRIFT].labels(self.topic, name).set(stability_index(shares, expected))

    def _forget_drift(self, name: str) -> None:
        """What was seen under one model says nothing about the next."""
        del self._histograms[name]
        self._metrics[m.DRIFT].remove(self.topic, name)
