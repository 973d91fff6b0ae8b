"""Streams a source through the service's own steps, in this process."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import orjson
import polars as pl
from msgspec import inspect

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
from core.contracts import agents, topics
from core.contracts.errors import UserError
from core.contracts.fields import IN_THE_FUTURE
from core.engine.step import Message
from core.feeds.records import ReadOptions, Refused
from core.feeds.totals import Totals
from streams.feeds.finding import WHOLE_FILE
from streams.feeds.reading import read_messages
from streams.inprocess.running import LocalRun
from streams.worker.steps import WorkerPlan, plan_agents

_SCALARS: dict[type[inspect.Type], Any] = {
    inspect.BoolType: pl.Boolean,
    inspect.IntType: pl.Int64,
    inspect.FloatType: pl.Float64,
    inspect.DateType: pl.Date,
}
_MAX_CAUSES = 3


def score(
    source: Source,
    models: PathLike = "models",
    as_of: Day | None = None,
    *,
    version: str | None = None,
    reading: Reading | None = None,
) -> pl.DataFrame:
    """Each patient's risks, as the service would publish them: a row for each patient and target.

    The columns are those of `risk.scores`, among them `patient_id`, `target`, `status` and `risk`. `as_of`
    defaults to the data's last date, and later claims are left out. `version` defaults to the newest model.
    Records that are refused give a warning; a file that cannot be read raises UserError.

    >>> scores = chartstream.score(chartstream.simulate(50, seed=2), models="models", as_of="2024-06-30")
    >>> scores["patient_id"].n_unique(), str(scores["as_of"].max())
    (50, '2024-06-30')
    """
    return _final("risk", source, models, as_of, version, reading)


def forecast(
    source: Source,
    models: PathLike = "models",
    as_of: Day | None = None,
    *,
    version: str | None = None,
    reading: Reading | None = None,
) -> pl.DataFrame:
    """Each patient's cost for the next year, with the columns of `cost.forecasts`. Otherwise as `score`.

    >>> costs = chartstream.forecast(chartstream.simulate(50), models="models")
    >>> costs.select("expected", "low", "high").shape
    (50, 3)
    """
    return _final("cost", source, models, as_of, version, reading)


def run(
    source: Source, models: PathLike = "models", *, reading: Reading | None = None
) -> dict[str, pl.DataFrame]:
    """Every message that `chartstream run` would write, by topic, for each job that has a model.

    >>> note = {"type": "note", "note_id": "n1", "text": "MEDICATIONS: Metformin 500 mg b.i.d."}
    >>> chartstream.run([note], models="models")["note.segments.Medications"]["note_id"].to_list()
    ['n1']
    """
    published = _stream(source, plan_agents(Path(models), agents.JOBS, reading_options(reading)), None)
    return {topic: frame_of(topic, values) for topic, values in published.items()}


def frame_of(topic: str, values: Sequence[bytes]) -> pl.DataFrame:
    """An output topic's messages, with the columns and types of its contract even if there are none."""
    output = agents.output_of(topic)
    if output is None:
        return pl.DataFrame(list(map(orjson.loads, values)), infer_schema_length=None)
    schema = _dtype(msgspec.inspect.type_info(output.contract)).to_schema()
    return pl.read_ndjson(b"\n".join(values), schema=schema) if values else pl.DataFrame(schema=schema)


def _final(
    job: str,
    source: Source,
    models: PathLike,
    as_of: Day | None,
    version: str | None,
    reading: Reading | None,
) -> pl.DataFrame:
    options = replace(reading_options(reading), backfill=True)
    plan, output = plan_agents(Path(models), [job], options), agents.JOBS[job].outputs[0]
    if version:
        chosen = {job: plan.folder.choose(job, version).version}
        plan = replace(plan, first_models={topics.CLAIMS: chosen})
    if not plan.serves(job):
        raise UserError(f"{models} has no {job} model: train one first")
    frame = frame_of(output.topic, _stream(source, plan, as_of, needed=topics.CLAIMS)[output.topic])
    latest = frame.sort(output.order).unique(output.key, keep="last").filter(pl.col("status") != "erased")
    return latest.sort(output.key).select(*output.key, pl.exclude(*output.key, "id", output.order))


@collecting_seldom()
def _stream(
    source: Source, plan: WorkerPlan, as_of: Day | None, needed: str | None = None
) -> dict[str, list[bytes]]:
    published: dict[str, list[bytes]] = defaultdict(list)
    causes: Counter[str] = Counter()

    def keep(topic: str, messages: Sequence[Message]) -> None:
        published[topic] += map(itemgetter(1), messages)

    def refused(file: str, record: Refused) -> None:
        if record.position == WHOLE_FILE:
            raise UserError(f"{file}: {record.reason}")
        if not (as_of and record.reason.endswith(IN_THE_FUTURE)):
            causes[record.reason] += 1

    local, totals, day = LocalRun(plan, keep), Totals(refused), as_date(as_of) if as_of else None
    published.update({topic: [] for topic in local.output_topics()})
    options: ReadOptions = replace(plan.reading, last_service_date=day)
    with as_paths(source) as paths:
        for chunk in read_messages(paths, options, totals):
            local.apply(chunk)
    if not (local.applied[needed] if needed else local.applied):
        raise UserError(
            "the source holds nothing that these models read" if totals.events else totals.why_nothing()
        )
    local.finish(totals, day)
    causes.update(orjson.loads(letter)["reason"] for letter in published[topics.DEAD_LETTERS])
    _warn(f"{count:,} records were refused: {cause}" for cause, count in causes.most_common(_MAX_CAUSES))
    _warn(local.rescore_report[1:])
    if not needed:
        _warn(f"{count:,} events on {topic} have no model" for topic, count in local.without_model.items())
    return dict(published)


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        warnings.warn(line, stacklevel=2)


def _dtype(kind: inspect.Type) -> Any:
    match kind:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
            return _dtype(inner)
        case inspect.ListType(item_type=inner):
            return pl.List(_dtype(inner))
        case inspect.StructType(fields=fields):
            return pl.Struct({field.encode_name: _dtype(field.type) for field in fields})
    return _SCALARS.get(type(kind), pl.String)
