"""What a risk model sees: its features, the weekly trinary encodings, and its automata."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from chartstream.sources import (
    Day,
    PathLike,
    Reading,
    Source,
    as_date,
    as_paths,
    collecting_seldom,
    reading_options,
)
from core.history.days import NO_DAY, day_of, first_day_of, week_of
from core.history.histories import SEXES
from core.history.period import data_period
from core.ml.ragged import owners_of
from streams.clients.model_store import ModelFolder

if TYPE_CHECKING:
    from core.risk.encoding import Encoded
    from core.risk.model import RiskModel


class _Encoding(NamedTuple):
    model: "RiskModel"
    ids: pl.Series
    day: int
    encoded: "Encoded"


def features(
    source: Source,
    models: PathLike = "models",
    as_of: Day | None = None,
    *,
    version: str | None = None,
    reading: Reading | None = None,
) -> pl.DataFrame:
    """A risk model's inputs: `patient_id`, `target`, and a column for each feature.

    A patient with no observed week has no row. `as_of` defaults to the data's last service date.

    >>> chartstream.features(chartstream.simulate(20), models="models").columns[:4]
    ['patient_id', 'target', 'age', 'female']
    """
    from core.risk.defects import add_defects

    model, ids, _, encoded = _encode(source, models, as_of, version, reading)
    rows = np.unique(owners_of(encoded.weekly.starts)[encoded.weekly.masks >= 0])
    columns = {name: at for at, (name, _) in enumerate(model.encoder.descriptions) if name != "code.unused"}
    frames = []
    for position, target in enumerate(model.targets):
        add_defects(encoded, model.predictors[position].automata, position, rows)
        values = pl.DataFrame(encoded.features[rows][:, list(columns.values())], list(columns), orient="row")
        frames.append(values.select(ids.gather(rows), pl.lit(target).alias("target"), pl.all()))
    return pl.concat(frames).sort("patient_id", "target")


def encodings(
    source: Source,
    models: PathLike = "models",
    as_of: Day | None = None,
    *,
    version: str | None = None,
    reading: Reading | None = None,
) -> pl.DataFrame:
    """A row for each patient and observed week: `patient_id`, the `week`'s Monday, and a column a group.

    A group's symbol is 1 if the week has one of its codes, 2 if it has only other codes, and 0 if none. The
    weeks are those that the automata read: from the first claim, or from the start of the window.

    >>> weeks = chartstream.encodings(chartstream.simulate(20), models="models")
    >>> sorted(weeks["cardiovascular"].unique())
    [0, 1, 2]
    """
    model, ids, day, encoded = _encode(source, models, as_of, version, reading)
    weekly = encoded.weekly
    observed = np.flatnonzero(weekly.masks >= 0)
    patient, masks = owners_of(weekly.starts)[observed], weekly.masks[observed]
    monday = first_day_of((week_of(day) + 1 + observed - weekly.starts[patient + 1]).astype(np.int32))
    symbols = {
        group: np.where(masks >> bit & 1, 1, 2 * (masks != 0)).astype(np.uint8)
        for bit, group in enumerate(model.encoder.groups)
    }
    return pl.DataFrame(
        {"patient_id": ids.gather(patient), "week": pl.Series(monday).cast(pl.Date), **symbols}
    )


def automata(models: PathLike = "models", *, version: str | None = None) -> pl.DataFrame:
    """A risk model's automata, with a row for each transition.

    `target`, `sex`, `group` and `cohort` (`control` or `case`) name an automaton. In `state` it gives
    `symbol` with `probability`, and goes to `next_state`.

    >>> transitions = chartstream.automata("models")
    >>> totals = transitions.group_by("target", "sex", "group", "cohort", "state").sum()["probability"]
    >>> totals.round(9).unique().to_list()
    [1.0]
    """
    model = _load(models, version)
    rows = [
        (target, sex or "U", group, cohort, state, symbol, float(probability), int(pfsa.next[state, symbol]))
        for target, predictor in zip(model.targets, model.predictors, strict=True)
        for sex, stratum in zip(SEXES, predictor.stratum_by_sex, strict=True)
        for group, pair in zip(model.encoder.groups, predictor.strata[stratum], strict=True)
        for cohort, pfsa in zip(("control", "case"), pair, strict=True)
        for (state, symbol), probability in np.ndenumerate(pfsa.emit)
        if probability
    ]
    names = ["target", "sex", "group", "cohort", "state", "symbol", "probability", "next_state"]
    return pl.DataFrame(rows, names, orient="row")


def _load(models: PathLike, version: str | None) -> "RiskModel":
    from core.risk.model import RiskModel

    return RiskModel(ModelFolder(Path(models)).choose("risk", version))


@collecting_seldom()
def _encode(
    source: Source, models: PathLike, as_of: Day | None, version: str | None, reading: Reading | None
) -> _Encoding:
    from core.risk.rows import Rows
    from streams.datasets.population import load_population

    model = _load(models, version)
    with as_paths(source) as paths:
        population = load_population(paths, reading_options(reading))
    day, count = (
        day_of(as_date(as_of)) if as_of else data_period(population.histories.service_day)[1],
        len(population.ids),
    )
    # As in serving, a claim that is in the data has arrived.
    histories = population.histories._replace(
        received_day=np.full_like(population.histories.received_day, NO_DAY)
    )
    rows = Rows.whole(np.arange(count), np.full(count, day, np.int32))
    return _Encoding(
        model, pl.Series("patient_id", population.ids), day, model.encoder.encode(histories, rows)
    )
