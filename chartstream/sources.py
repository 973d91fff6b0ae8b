"""What the API reads. Frames and events go through the same readers as files, and so mean the same."""

import datetime as dt
import gc
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import click
import orjson
import polars as pl
from pydantic import BaseModel

from core.contracts.errors import UserError
from core.feeds.records import ReadOptions
from streams.cli.read_options import read_options
from streams.worker.memory import collect_seldom


@runtime_checkable
class PandasFrame(Protocol):
    """A `pandas.DataFrame`, named so that pandas need not be installed."""

    def itertuples(self) -> Any: ...


PathLike = str | os.PathLike[str]
Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
Item = PathLike | Frame | Mapping[str, Any] | BaseModel
Source = Item | Iterable[Item]
"""A file or folder, a Polars or pandas frame, an event as a dictionary, or any iterable of these."""
Reading = Mapping[str, Any]
"""The commands' options for reading files, as in `{"date_order": "dmy", "mapping": "plan.toml"}`."""
Day = dt.date | str


def simulate(patients: int = 4_000, seed: int = 0, years: float = 3.0) -> list[pl.DataFrame]:
    """Simulated members and their claims, as two frames. Together they are a source.

    >>> members, claims = chartstream.simulate(10)
    >>> members.height
    10
    """
    from core.simulation.population import SimulationOptions
    from streams.datasets.simulated_files import write_simulation

    if patients < 1:
        raise UserError("simulate at least one patient")
    with tempfile.TemporaryDirectory(prefix="chartstream-") as folder:
        write_simulation(
            Path(folder), patients, SimulationOptions(seed, years), "parquet", lambda stage: None
        )
        return [pl.read_parquet(Path(folder, f"{table}-*.parquet")) for table in ("patients", "claims")]


@contextmanager
def as_paths(source: Source) -> Iterator[list[Path]]:
    """Frames and events are written to a private folder, which is deleted when the block ends."""
    is_one = isinstance(
        source, str | os.PathLike | pl.DataFrame | pl.LazyFrame | PandasFrame | Mapping | BaseModel
    )
    items: Any = [source] if is_one else source
    with tempfile.TemporaryDirectory(prefix="chartstream-") as folder:
        paths, events = list[Path](), Path(folder, "events.jsonl")
        with events.open("wb") as lines:
            for item in items:
                if isinstance(item, dict | Mapping | BaseModel):
                    lines.write(_event_line(item))
                elif isinstance(item, str | os.PathLike):
                    paths.append(_existing(item))
                else:
                    paths.append(Path(folder, f"frame-{len(paths) + 1}.parquet"))
                    _polars(item).sink_parquet(paths[-1], compression="lz4")
        paths += [events] if events.stat().st_size else []
        if not paths:
            raise UserError("the source is empty")
        yield paths


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """As in a command, but the process is the caller's, so it gets its own setting back."""
    thresholds = gc.get_threshold()
    collect_seldom()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def reading_options(reading: Reading | None) -> ReadOptions:
    """As a command would take them, so `CHARTSTREAM_*` variables count too."""
    flags = [
        f"--{name.replace('_', '-')}={each}"
        for name, value in (reading or {}).items()
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
    try:
        options: ReadOptions = _parse_reading.main(flags, standalone_mode=False)
    except click.UsageError as error:
        raise UserError(f"reading: {error.format_message()}") from None
    return options


def as_date(day: Day) -> dt.date:
    """Of a time, the day as written."""
    try:
        return dt.date.fromisoformat(str(day)[:10])
    except ValueError:
        raise UserError("as_of should be a date, or text such as 2026-12-31") from None


@click.command()
@read_options
def _parse_reading(reading: ReadOptions) -> ReadOptions:
    return reading


def _existing(path: PathLike) -> Path:
    if not Path(path).exists():
        raise UserError(f"{path} does not exist")
    return Path(path)


def _event_line(event: Mapping[str, Any] | BaseModel) -> bytes:
    fields = event.model_dump() if isinstance(event, BaseModel) else dict(event)
    return orjson.dumps(fields, str, orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def _polars(frame: Any) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    if not isinstance(frame, PandasFrame):
        raise UserError(f"a source holds paths, frames or events, and not a {type(frame).__name__}")
    table: Any = frame
    table = table.reset_index(drop=not any(table.index.names))
    # `from_pandas` would need pyarrow.
    return pl.LazyFrame({str(name): _series(column) for name, column in table.items()})


def _series(column: Any) -> pl.Series:
    if column.dtype.name.startswith("datetime64") and not column.dt.tz:
        # Making an object of each takes as long as reading the rest of its row.
        return pl.Series(column.to_numpy("datetime64[us]"))
    cells = column.astype(object).where(column.notna(), None)
    # `to_dict` makes numpy's numbers plain. Polars would cast the rest of a mixed column to the first's type.
    return pl.Series([*cells.to_dict().values()] if column.dtype == object else cells.tolist(), strict=False)
