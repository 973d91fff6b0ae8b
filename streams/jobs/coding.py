"""Trains and evaluates coding models."""

import datetime as dt
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, DirectoryPath, FilePath

from core.contracts.errors import UserError
from streams.jobs.base import BadOptions, ModelChoice, Names, Options, Request, Result, cores, option

Method = Literal[
    "combined", "network", "sgd", "passive-aggressive", "perceptron", "kmeans", "birch", "code-sets"
]
_SOURCES = {"registration": "reg", "drugs": "dru", "labs": "lab", "radiology": "rad"}
_FIXED_BY_THE_EARLIER_MODEL = {"method", "source", "ignore", "keep"}
Columns = Annotated[Names, AfterValidator(lambda names: [name.lower().replace(" ", "_") for name in names])]


class TrainOptions(Options):
    method: Method = option("combined", "`combined` is the best; the others are the Chiang Mai study's.")
    source: Columns = option([], f"Read only these of: {', '.join(_SOURCES)}.", metavar="NAMES")
    ignore: Columns = option([], "Columns that are not features.", metavar="COLUMNS")
    keep: Columns = option(
        [], "Columns to read although they are known only afterwards, such as `admitted`.", metavar="COLUMNS"
    )
    until: dt.date | None = option(None, "Leave out visits after this day, to evaluate on them.")
    update: bool = option(False, "Add newly coded visits to the newest coding model.")
    codes: FilePath | None = option(
        None,
        "Your own list of codes and titles.",
        shown="icd10.csv among the visits, else the published list",
    )
    snomed: DirectoryPath | None = option(
        None, "An unpacked SNOMED CT release, whose terms add names for codes."
    )
    open_days: int | None = option(
        None,
        "Days without a part, after which a visit's state shrinks to a stub.",
        shown="30",
        ge=1,
        le=3_650,
    )


class EvaluateOptions(ModelChoice):
    starter: bool = option(False, "Measure the model that ships with Chartstream.")
    from_: dt.date | None = option(
        None, "Measure only visits from this day on.", shown="the day after the model's last training visit"
    )


def train(request: Request, options: TrainOptions) -> Result:
    """Learn to suggest and check ICD-10 codes.

    PATHS hold coded visits: folders of tables (reg, dru, lab, rad and dx, or the study's layout), or any
    feed of visit events. The latest visits are held out to calibrate and measure, then learnt too.
    """
    reading, named = request.reading, set(options.source)
    if not named <= {*_SOURCES, *_SOURCES.values()}:
        raise BadOptions(f"--source: choose from {', '.join(_SOURCES)}")
    if options.update and options.model_fields_set & _FIXED_BY_THE_EARLIER_MODEL:
        raise UserError("--update keeps the model's --method, --source, --ignore and --keep: leave them out")
    if reading.system == "icd-9-cm":
        raise UserError("coding works with ICD-10: pass --system icd-10 or --system icd-10-cm")

    from core.coding.evaluation.report import coding_report
    from core.coding.examples import visit_ordinal
    from core.coding.training import train as training
    from streams.datasets.coding_inputs import FileSpool, read_visits
    from streams.datasets.coding_lists import find_code_list, read_code_list
    from streams.datasets.snomed_files import find_snomed_files, read_snomed
    from streams.starter import coding_model, notes_model

    newest = coding_model(request.folder.root)
    code_list = options.codes or find_code_list(request.paths)
    plan = training.CodingOptions(
        options.method,
        options.ignore,
        options.keep,
        [source for source, table in _SOURCES.items() if not named or named & {source, table}],
        reading.system,
        partial(read_code_list, code_list, reading) if code_list else None,
        partial(read_snomed, *find_snomed_files(options.snomed)) if options.snomed else None,
        options.open_days,
        newest if options.update else None,
        newest,
        workers=cores(),
    )
    visits = read_visits(request.paths, reading, request.progress, notes_model(request.folder.root))
    if until := options.until:
        visits = (visit for visit in visits if visit_ordinal(visit) <= until.toordinal())
    model = training.train(visits, plan, request.progress.tick, FileSpool)
    request.folder.save(model)
    held_out = model.card["held_out"]
    how = f"They were held out of a trial model by {held_out['by']}. The saved model learnt from them too."
    # A misspelt name would let in the very column that was meant to stay out.
    warnings = [
        f"No visit has a column `{name}`: is it misspelt?" for name in model.card["columns_not_found"]
    ]
    return Result(model.version, coding_report(model.card, held_out, how, warnings=warnings))


def evaluate(request: Request, options: EvaluateOptions) -> Result:
    """Measure suggestions and checks on coded visits that are later than the model's own."""
    from core.coding.evaluation.later_visits import measure_later
    from core.coding.evaluation.report import coding_report
    from streams.datasets.coding_inputs import load_coder, read_visits
    from streams.starter import STARTERS, notes_model

    model, coder = load_coder(STARTERS if options.starter else request.folder, options.version)
    visits = read_visits(request.paths, request.reading, request.progress, notes_model(request.folder.root))
    measurement, exposure, how = measure_later(model, coder, visits, options.from_, request.progress.tick)
    return Result(model.version, coding_report(model.card, measurement.figures(), how, exposure))
