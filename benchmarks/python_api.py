"""Each call of docs/python.md on a small and a large input, once its code and kernels are loaded."""

import contextlib
import datetime as dt
import io
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import chartstream
from benchmarks.measure import Row, timed
from core.coding.simulation import demo_model, simulate_visits
from streams.clients.model_store import ModelFolder

ENOUGH_TO_TRAIN, LARGE = 1_500, 5_000
LAST_DAY = dt.date(2024, 12, 29)
LINE = "ASSESSMENT: Three days of cough and fever, with no chest pain. Pneumonia. Type 2 diabetes.\n"


class Input(NamedTuple):
    name: str
    make: Callable[[int], Any]
    small: int
    large: int = LARGE


@cache
def _frames(patients: int) -> Any:
    return chartstream.simulate(patients, seed=5)


def _pandas_frames(patients: int) -> list[pd.DataFrame]:
    return [pd.DataFrame({column.name: column.to_numpy() for column in frame}) for frame in _frames(patients)]


PATIENTS = Input("patients", _frames, 10)
COHORT = PATIENTS._replace(small=ENOUGH_TO_TRAIN)
NOTE = Input("lines", LINE.__mul__, 10, 1_000)
VISITS = Input("visits", lambda count: simulate_visits(count, 5, LAST_DAY + dt.timedelta(400)), 100)
CALLS: dict[str, tuple[Input, Callable[[Any], object]]] = {
    "`simulate`": (Input("patients", int, 10), chartstream.simulate),
    "`score`": (PATIENTS, chartstream.score),
    "`forecast`": (PATIENTS, chartstream.forecast),
    "`run`, with risk and cost": (PATIENTS, chartstream.run),
    "`features`": (PATIENTS, chartstream.features),
    "`features` from pandas": (PATIENTS._replace(make=_pandas_frames), chartstream.features),
    "`encodings`": (PATIENTS, chartstream.encodings),
    "`automata`": (Input("calls", range, 1, 100), lambda calls: [chartstream.automata() for _ in calls]),
    "`code`": (NOTE, chartstream.code),
    "`segment`": (NOTE, chartstream.segment),
    "`cost_benefit`": (VISITS, partial(chartstream.cost_benefit, tariff="tariff.csv")),
    "`train`, risk": (COHORT, partial(chartstream.train, "risk", models="others", target="diabetes")),
    "`train`, cost": (COHORT, partial(chartstream.train, "cost", models="others")),
    "`evaluate`, risk": (COHORT, partial(chartstream.evaluate, "risk")),
    "`evaluate`, cost": (COHORT, partial(chartstream.evaluate, "cost")),
    # Last, since it changes the newest model.
    "`recalibrate`, risk": (COHORT, partial(chartstream.recalibrate, "risk")),
}


def _prepare() -> None:
    patients = chartstream.simulate(ENOUGH_TO_TRAIN)
    chartstream.train("risk", patients, target="diabetes")
    chartstream.train("cost", patients)
    ModelFolder(Path("models")).save(demo_model(LAST_DAY))
    Path("tariff.csv").write_text("icd10,amount\nI10,40\nE11,60\n")


def run() -> list[Row]:
    rows = []
    quiet = contextlib.redirect_stderr(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
        _prepare()
        for name, (given, call) in CALLS.items():
            sizes = given.small, given.small, given.large
            _, small, large = (timed(partial(call, given.make(size))) for size in sizes)
            work, beside = f"{name}, {given.large:,} {given.name}", f"{given.small:,}"
            rows += [Row(work, beside, unit, [large[unit]], [small[unit]]) for unit in large]
    return rows
