"""Trains, evaluates and recalibrates risk models."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import field_validator

from streams.jobs.base import BadOptions, ModelChoice, Options, Request, Result, Several, cores, option
from streams.jobs.claims_options import GROUPS, HOLDOUT, LAG, ComparisonOptions, Json, content_of

if TYPE_CHECKING:
    from core.engine.model_files import ModelFiles
    from core.history.histories import Population
    from core.ml.report.verdict import Exposure
    from core.risk.targets import Target
    from core.risk.training.evaluation import Evaluated, EvaluationOptions
    from core.risk.training.evidence import Evidence
_BUDGET = "Set each target's threshold to raise at most this many alerts a week for 1,000 patients."


class TrainOptions(Options):
    target: Several = option(
        [],
        "Repeat for several. Built in: autism, adhd, asthma, ckd, copd, dementia, depression, diabetes, "
        "heart_failure, hypertension; and admission, emergency and readmission, which recur. Or your own, as "
        "gout=274,M10 or knee=cpt:27447 or insulin=drug:insulin.",
        metavar="NAME[=PREFIX,...]",
    )
    targets: Json | None = option(None, "A JSON file of targets, each with its own settings.")
    horizon_weeks: int | None = option(None, "For each --target.", shown="52")
    min_age: int | None = option(None, "For each --target, in years.")
    max_age: int | None = option(None, "For each --target, in years.")
    min_claims: int | None = option(
        None, "For each --target: with 2, a diagnosis takes two claims or one stay.", shown="1", ge=1, le=2
    )
    groups: Json | None = option(None, GROUPS, shown="built in")
    features: Literal["extended", "published"] = option(
        "extended", "`published` keeps to the automata and sequence features of the original method."
    )
    alert_budget: float | None = option(
        None,
        _BUDGET,
        shown="the best expected F1",
        gt=0,
        le=1_000,
    )
    lookback_weeks: int | None = option(
        None, "Read only this window.", shown="the whole history, with counts over 52 weeks", ge=4, le=260
    )
    min_history_weeks: int = option(13, "Needed for a score.", ge=1, le=260)
    lag_days: int = option(0, LAG, ge=0, le=365)
    holdout_from: dt.date | None = option(None, HOLDOUT)
    trees: int | None = option(None, shown="chosen on held-out patients", ge=1, le=5_000)
    seed: int = option(0, ge=0)
    simulated: bool = option(False, "Mark the model so. Data from `simulate` needs no flag.")


class Moments(ModelChoice):
    lag_days: int | None = option(None, LAG, shown="as in training", ge=0, le=365)
    as_of: dt.date | None = option(
        None, "Score every patient once, on this day.", shown="at claims and quiet weeks"
    )


class EvaluateOptions(ComparisonOptions, Moments):
    pass


class RecalibrateOptions(Moments):
    threshold: Several = option(
        [], "The risk at which to alert. Repeat for several targets.", metavar="[TARGET=]RISK"
    )
    alert_budget: float | None = option(None, _BUDGET, gt=0, le=1_000)
    keep_risks: bool = option(False, "Change only the thresholds.")

    @field_validator("threshold", mode="before")
    @classmethod
    def _as_text(cls, given: object) -> object:
        """From Python, a number or a dict will do."""
        if isinstance(given, dict):
            return [f"{name}={risk}" for name, risk in given.items()]
        return str(given) if isinstance(given, float) else given


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS rounds a sum by how many threads share it, and its idle threads spin on the cores that we need."""
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, and only one that is loaded can be limited.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


@_one_blas_thread()
def train(request: Request, options: TrainOptions) -> Result:
    """Learn the risk of a first diagnosis or of an event from claims, for one or more targets."""
    targets = _targets(options)

    from core.history.code_sets import read_groups
    from core.risk import groups as built_in

    groups = read_groups(content_of(options.groups)) if options.groups else built_in.GROUPS

    from core.history.days import day_of
    from core.history.observation import subject_keys
    from core.ml.seen import remember
    from core.risk.report.assembly import risk_report
    from core.risk.training.evaluation import train_before
    from core.risk.training.one_target import RiskOptions
    from core.risk.training.train import train_risk
    from core.simulation.marks import any_simulated
    from streams.datasets.population import load_population

    population = load_population(request.paths, request.reading)
    passed_on = {"alert_budget", "lookback_weeks", "min_history_weeks", "lag_days", "trees", "seed"}
    plan = RiskOptions(
        groups=groups,
        published=options.features == "published",
        simulated=options.simulated or any_simulated(population.ids),
        workers=cores(),
        progress=request.progress,
        **options.model_dump(include=passed_on),
    )
    if options.holdout_from:
        files, evidence, warnings = train_before(
            population.histories, targets, plan, day_of(options.holdout_from)
        )
    else:
        files, evidence, warnings = train_risk(population.histories, targets, plan)
    files = remember(files, subject_keys(population))
    request.folder.save(files)
    report = risk_report(
        files,
        evidence,
        of_training=True,
        lag_days=plan.lag_days,
        simulated=plan.simulated,
        warnings=warnings,
        workers=cores(),
    )
    return Result(files.version, report)


def _targets(options: TrainOptions) -> list["Target"]:
    from core.risk.targets import parse_target, read_targets

    each = {"horizon_weeks", "min_age", "max_age", "min_claims"}
    changes = options.model_dump(include=each, exclude_none=True)
    if not options.target and not options.targets:
        raise BadOptions("name what to predict, as in --target diabetes")
    if options.lookback_weeks and options.min_history_weeks > options.lookback_weeks:
        raise BadOptions("--min-history-weeks cannot be above --lookback-weeks")
    if changes and not options.target:
        raise BadOptions(
            "--horizon-weeks, --min-age, --max-age and --min-claims go with --target; a file states its own"
        )
    targets = [
        replace(target, **changes | {"min_claims": 1} if target.recurs else changes)
        for target in map(parse_target, dict.fromkeys(options.target))
    ]
    return targets + (read_targets(content_of(options.targets)) if options.targets else [])


@_one_blas_thread()
def evaluate(request: Request, options: EvaluateOptions) -> Result:
    """Measure a saved risk model on other patients' claims."""
    from core.risk.training.evaluation import evaluate_risk

    files = request.folder.choose("risk", options.version)
    population, plan = _prepare(options.reading_them(request), files, options)
    plan = replace(plan, baselines=options.baseline, subgroups=options.subgroup)
    return _result(files, population, plan, evaluate_risk(files, population.histories, plan))


def _prepare(
    request: Request, files: "ModelFiles", options: Moments
) -> tuple["Population", "EvaluationOptions"]:
    from core.history.days import day_of
    from core.history.observation import subject_keys
    from core.ml.seen import was_seen
    from core.risk.card import RiskCard
    from core.risk.training.evaluation import EvaluationOptions
    from streams.datasets.population import load_population

    population = load_population(request.paths, request.reading)
    return population, EvaluationOptions(
        lag_days=RiskCard.of(files).lag_days if options.lag_days is None else options.lag_days,
        day=day_of(options.as_of) if options.as_of else None,
        seen=was_seen(files, subject_keys(population)),
        workers=cores(),
        progress=request.progress,
    )


def _result(
    files: "ModelFiles",
    population: "Population",
    plan: "EvaluationOptions",
    found: "Evaluated",
    before: Sequence["Evidence"] = (),
) -> Result:
    from core.risk.card import RiskCard
    from core.risk.report.assembly import risk_report
    from core.risk.training.train import fingerprint
    from core.simulation.marks import any_simulated

    card, warnings, own = RiskCard.of(files), list(found.warnings), fingerprint(population.histories)
    exposure: Exposure = "unseen"
    if plan.seen is None:
        exposure = "seen" if own == card.fingerprint else "unknown"
    if own == card.recalibrated_on:
        warnings.append(
            "The model was calibrated on these patients, so only others can test its calibration."
        )
    report = risk_report(
        files,
        found.evidence,
        of_training=False,
        lag_days=plan.lag_days,
        simulated=card.simulated or any_simulated(population.ids),
        exposure=exposure,
        warnings=warnings,
        notes=found.notes,
        before=before,
        workers=cores(),
    )
    return Result(files.version, report)


@_one_blas_thread()
def recalibrate(request: Request, options: RecalibrateOptions) -> Result:
    """Fit a saved risk model's risks to other patients' claims, or give it other thresholds."""
    from core.risk.card import RiskCard
    from core.risk.report.assembly import threshold_report
    from core.risk.training import adjusting
    from core.risk.training.evaluation import evaluate_risk
    from core.risk.training.one_target import REPLAYED_FOR_A_BUDGET
    from core.risk.training.train import fingerprint

    files = request.folder.choose("risk", options.version)
    thresholds = _thresholds(options.threshold, list(RiskCard.of(files).targets))
    if not request.paths and (options.alert_budget or not thresholds):
        raise BadOptions("give claims to recalibrate on, or a --threshold alone")
    if options.keep_risks and not (thresholds or options.alert_budget):
        raise BadOptions("--keep-risks goes with --threshold or --alert-budget")
    if not request.paths:
        changes = {
            name: adjusting.Change(adjusting.Calibration(), own, "hand", None)
            for name, own in thresholds.items()
            if own != RiskCard.of(files).targets[name]["threshold"]
        }
        new = adjusting.adjusted(files, changes, None) if changes else files
        request.folder.save(new)
        return Result(new.version, threshold_report(files, new))

    population, plan = _prepare(request, files, options)
    plan = replace(plan, replayed=REPLAYED_FOR_A_BUDGET) if options.alert_budget else plan
    found, evidence, changes = evaluate_risk(files, population.histories, plan), [], {}
    for each in found.evidence:
        line = adjusting.Calibration() if options.keep_risks else adjusting.fit_calibration(each)
        evidence.append(
            adjusting.adjusted_evidence(each, line, thresholds.get(each.target.name), options.alert_budget)
        )
        changes[each.target.name] = adjusting.change_shown_by(evidence[-1], line)
    new = adjusting.adjusted(
        files, changes, None if options.keep_risks else fingerprint(population.histories)
    )
    result = _result(new, population, plan, found._replace(evidence=evidence), found.evidence)
    request.folder.save(new)
    return result


def _thresholds(given: list[str], targets: list[str]) -> dict[str, float]:
    thresholds = {}
    for text in given:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if (name or len(targets) > 1) and name.lower() not in targets:
            raise BadOptions(
                f"--threshold: name one of the model's targets, as in {targets[0]}=0.2: {', '.join(targets)}"
            )
        try:
            risk = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            risk = 0.0
        if not 0 < risk < 1:
            raise BadOptions("--threshold: give a risk between 0 and 1, as 0.2 or 20%")
        thresholds[name.lower() or targets[0]] = risk
    return thresholds
