"""Trains, evaluates and recalibrates cost models."""

import datetime as dt
from typing import TYPE_CHECKING, Literal

from core.contracts.errors import UserError
from core.feeds.headers import column_name
from streams.jobs.base import BadOptions, ModelChoice, Names, Options, Request, Result, cores, option
from streams.jobs.claims_options import GROUPS, HOLDOUT, LAG, ComparisonOptions, Json, content_of

if TYPE_CHECKING:
    from core.cost.evaluation import Comparisons
    from core.cost.examples import Examples
    from core.cost.table_examples import LabelledTable
    from core.engine.model_files import ModelFiles

# Each fit holds its own copies of the examples.
_MAX_FITS_AT_ONCE = 3


class _DataOptions(Options):
    label: str | None = option(
        None, "The column of costs in a table. Leave it out for claims.", metavar="COLUMN"
    )
    ignore: Names = option([], "Columns that are no inputs, comma-separated.", metavar="COLUMNS")
    household: str | None = option(
        None,
        "In a table, the column whose rows are not independent.",
        shown="household_id, else the id",
        metavar="COLUMN",
    )
    household_prefix: int | None = option(
        None, "In claims, how many characters at the start of a patient's id name the household.", ge=1
    )
    lag_days: int | None = option(None, LAG, shown="0, or as in training", ge=0, le=365)
    simulated: bool = option(False, "Mark the data as simulated in the report.")


class TrainOptions(_DataOptions):
    method: Literal["boosted", "network"] = option(
        "boosted", "A linear model corrected by trees, or the study's Lasso and sigmoid network."
    )
    groups: Json | None = option(None, GROUPS)
    holdout_from: dt.date | None = option(None, HOLDOUT)
    seed: int = option(0, "Of the cross-validation's folds.", ge=0)


class RecalibrateOptions(_DataOptions, ModelChoice):
    """Takes the options of `train`, so that they can be repeated. A model reads only its own inputs."""


class EvaluateOptions(ComparisonOptions, RecalibrateOptions):
    pass


def train(request: Request, options: TrainOptions) -> Result:
    """Learn next year's cost from claims or, with --label, from a table with a row for each member."""
    if options.label is None and (options.ignore or options.household):
        raise BadOptions("--ignore and --household are for a table: name its costs with --label")
    if options.label is not None and options.household_prefix:
        raise BadOptions("--household-prefix is for claims: for a table, use --household")
    if options.label is not None and (options.lag_days or options.groups or options.holdout_from):
        raise BadOptions("--lag-days, --groups and --holdout-from are for claims")

    from core.cost.evaluation import train_before
    from core.cost.training import CostOptions, train_on_claims, train_on_table
    from core.history.code_sets import read_groups
    from core.history.days import day_of
    from streams.datasets.population import load_population

    plan = CostOptions(
        options.method,
        seed=options.seed,
        lag_days=options.lag_days or 0,
        groups=read_groups(content_of(options.groups)) if options.groups else None,
        workers=min(cores(), _MAX_FITS_AT_ONCE),
        simulated=options.simulated,
        progress=request.progress,
    )
    if options.label is None:
        population = load_population(request.paths, request.reading)
        households = [id_[: options.household_prefix] for id_ in population.ids]
        if options.holdout_from:
            trained = train_before(population, plan, households, day_of(options.holdout_from))
        else:
            trained = train_on_claims(population, plan, households)
    else:
        table = _load_table(request, options.label, options.household)
        trained = train_on_table(table, list(map(column_name, options.ignore)), plan)
    request.folder.save(trained.files)
    return Result(trained.files.version, trained.report)


def evaluate(request: Request, options: EvaluateOptions) -> Result:
    """Measure a saved cost model on other data of the kind that it was trained on."""
    from core.cost import evaluation

    files = request.folder.choose("cost", options.version)
    comparisons = evaluation.Comparisons(options.baseline, options.subgroup)
    examples, simulated = _examples(options.reading_them(request), files, options, comparisons)
    return Result(files.version, evaluation.evaluate(files, examples, simulated))


def recalibrate(request: Request, options: RecalibrateOptions) -> Result:
    """Fit a saved cost model's total and intervals to other data, as after a rise in prices."""
    from core.cost import evaluation

    files = request.folder.choose("cost", options.version)
    examples, simulated = _examples(request, files, options, evaluation.Comparisons())
    new = evaluation.recalibrate(files, examples)
    report = evaluation.evaluate(new, examples, simulated, files)
    request.folder.save(new)
    return Result(new.version, report)


def _examples(
    request: Request, files: "ModelFiles", options: _DataOptions, comparisons: "Comparisons"
) -> tuple["Examples", bool]:
    """And whether they are simulated."""
    from core.cost.card import CostCard
    from core.cost.evaluation import examples_of_claims, examples_of_table
    from core.simulation.marks import any_simulated
    from streams.datasets.population import load_population

    if label := CostCard.of(files).label:
        table = _load_table(request, options.label or label, options.household)
        return examples_of_table(files, table, comparisons), options.simulated
    if options.label or options.household:
        raise UserError(f"{files.version} was trained on claims, and cannot forecast from a table")
    population = load_population(request.paths, request.reading)
    households = [id_[: options.household_prefix] for id_ in population.ids]
    examples = examples_of_claims(files, population, households, options.lag_days, comparisons)
    return examples, options.simulated or any_simulated(population.ids)


def _load_table(request: Request, label: str, household: str | None) -> "LabelledTable":
    from core.cost.table_examples import LabelledTable
    from streams.feeds.attribute_table import read_attribute_columns
    from streams.feeds.finding import list_sources, passed_over

    files = [source.path for source in list_sources(request.paths) if not passed_over(source)]
    columns = read_attribute_columns(files, request.reading)
    if not columns:
        raise UserError("the files hold no rows")
    return LabelledTable(columns, column_name(label), household and column_name(household))
