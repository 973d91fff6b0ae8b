"""Training and evaluation, as the commands do them."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from chartstream.sources import PathLike, Reading, Source, as_paths, collecting_seldom, reading_options
from core.ml.report import Column, Report, Table
from core.ml.report.plain import to_summary
from streams.clients.model_store import ModelFolder
from streams.jobs.base import BadOptions, Request, Task
from streams.jobs.cost_benefit import TASK
from streams.jobs.reports import require_html, save_report


@dataclass(frozen=True)
class Evaluation:
    """How a model did. `version` names the model, and `page` is the HTML report."""

    version: str
    page: Path
    _report: Report = field(repr=False)

    def __repr__(self) -> str:
        return f"{to_summary(self._report)}\n\nModel:  {self.version}\nReport: {self.page}"

    @property
    def verdict(self) -> str:
        """Whether to turn the model on, as the command's first line says it."""
        return self._report.verdict.headline

    @property
    def level(self) -> str:
        """The verdict's colour: `good`, `caution` or `bad`."""
        return self._report.verdict.level

    @property
    def figures(self) -> pl.DataFrame:
        """The key figures: `key`, `label`, `value`, and any interval's `low` and `high`."""
        rows = [(f.key, f.label, f.value, *(f.interval or (None, None))) for f in self._report.figures]
        schema = {"key": pl.String, "label": pl.String} | dict.fromkeys(("value", "low", "high"), pl.Float64)
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The report's tables, by `section: title`. Of a value with an interval, they have the value."""
        return {
            f"{section.title}: {block.title}": _frame_of(block)
            for section in self._report.sections
            for block in section.blocks
            if isinstance(block, Table)
        }


def train(
    job: str,
    source: Source,
    models: PathLike = "models",
    *,
    report: PathLike | None = None,
    reading: Reading | None = None,
    **options: Any,
) -> Evaluation:
    """Fit a `risk`, `cost`, `coding` or `notes` model, and save it in `models` as its job's newest.

    `options` are those of `chartstream train JOB`, with underscores for dashes. Raises UserError for a bad
    option, and for a file that cannot be read.

    >>> trained = chartstream.train("cost", chartstream.simulate(1_000), models="costs")
    >>> trained.version.startswith("cost-"), trained.page.exists()
    (True, True)
    """
    return _perform("train", Task.of("train", job), source, Path(models), report, reading, options)


def evaluate(
    job: str,
    source: Source,
    models: PathLike = "models",
    *,
    report: PathLike | None = None,
    reading: Reading | None = None,
    **options: Any,
) -> Evaluation:
    """Measure the job's newest model, or `version=`, on other data. `options` are the command's.

    >>> measured = chartstream.evaluate("risk", chartstream.simulate(1_500, seed=1), models="models")
    >>> measured.figures.columns
    ['key', 'label', 'value', 'low', 'high']
    """
    return _perform("evaluate", Task.of("evaluate", job), source, Path(models), report, reading, options)


def recalibrate(
    job: str,
    source: Source | None = None,
    models: PathLike = "models",
    *,
    report: PathLike | None = None,
    reading: Reading | None = None,
    **options: Any,
) -> Evaluation:
    """Save the newest `risk` or `cost` model anew, fitted to other data or with another `threshold=`.

    >>> chartstream.recalibrate("risk", models="models", threshold="diabetes=0.2").version.startswith("risk-")
    True
    """
    if job not in ("risk", "cost") or (source is None and job == "cost"):
        raise BadOptions("recalibrate a risk model, or a cost model with a source")
    return _perform(
        "recalibrate", Task.of("recalibrate", job), source, Path(models), report, reading, options
    )


def cost_benefit(
    source: Source,
    models: PathLike = "models",
    *,
    report: PathLike | None = None,
    reading: Reading | None = None,
    **options: Any,
) -> Evaluation:
    """Estimate a year's gain from the newest coding model. `options` are the command's, as `tariff=`.

    >>> _ = Path("tariff.csv").write_text("icd10,amount\\nI10,40")
    >>> visit = {"setting": "opd", "txn": "1", "diagnoses": [{"icd10": "I10"}]}
    >>> chartstream.cost_benefit(visit, models="models", tariff="tariff.csv").verdict.partition(":")[0]
    'Do not turn it on'
    """
    return _perform("cost-benefit", TASK, source, Path(models), report, reading, options)


@collecting_seldom()
def _perform(
    action: str,
    task: Task,
    source: Source | None,
    models: Path,
    report: PathLike | None,
    reading: Reading | None,
    given: dict[str, Any],
) -> Evaluation:
    page = Path(report) if report else None
    options = task.parse(given)
    require_html(page)
    with ExitStack() as stack:
        paths = [] if source is None else stack.enter_context(as_paths(source))
        version, result = task.function(
            Request(paths, reading_options(reading), ModelFolder(models)), options
        )
    # The files that stood for frames and events are gone by now.
    named = list(dict.fromkeys(path if path.exists() else Path("data from Python") for path in paths))
    return Evaluation(version, save_report(result, version, action, named, models, page), result)


def _frame_of(table: Table) -> pl.DataFrame:
    columns = {}
    for position, column in enumerate(table.columns):
        label = column.label if isinstance(column, Column) else column
        cells = [
            row[position][0] if isinstance(row[position], tuple) else row[position] for row in table.rows
        ]
        plain = [cell.item() if hasattr(cell, "item") else cell for cell in cells]
        columns[label if label not in columns else f"{label} ({position + 1})"] = plain
    return pl.DataFrame(columns, strict=False)
