"""Trains one target: fit, tune and test on separate patients, then fit again on all of them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from core.contracts.errors import UserError
from core.history.code_sets import CodeSet
from core.history.histories import SEXES, Histories
from core.history.observation import Observed
from core.ml.parallel import both
from core.risk.encoder import Encoder
from core.risk.groups import GROUPS
from core.risk.predictor import Predictor
from core.risk.status import DAYS_A_YEAR, Scope
from core.risk.targets import Target
from core.risk.training.baselines import Baselines, fit_baselines
from core.risk.training.cohort import Cohort, Examples, age_limits, ages_of, open_scope
from core.risk.training.evidence import Evidence
from core.risk.training.fitting import Fit, Learner, calibrated, subsample
from core.risk.training.importance import importances
from core.risk.training.replay import Replay, replay

WINDOW_WEEKS: Final = 52
MIN_CASES: Final = 50
MAX_JUDGED: Final = 150_000
REPLAYED_PATIENTS: Final = 2_500
REPLAYED_FOR_A_BUDGET: Final = 10_000
_REPLAYED_FOR_DRIFT = 300
_MIN_TO_BE_IN_SCOPE = _MIN_FOR_A_PPV = 20
_FIT, _TUNE, _TEST = range(3)
_PARTS = np.array([_FIT, _TUNE, _FIT, _TEST, _FIT])


@dataclass(frozen=True)
class RiskOptions:
    """`alert_budget` is in alerts a week for 1,000 patients. `trees` of None is left to tuning.

    With no `lookback_weeks`, the automata read whole histories, and counts are over `WINDOW_WEEKS`.

    A `quick` plan fits once and keeps no patients back for a report. One without `report` still fits as
    a full one does.
    """

    groups: Mapping[str, CodeSet] = field(default_factory=lambda: GROUPS)
    published: bool = False
    lookback_weeks: int | None = None
    min_history_weeks: int = 13
    lag_days: int = 0
    alert_budget: float | None = None
    trees: int | None = None
    seed: int = 0
    simulated: bool = False
    quick: bool = False
    report: bool = True
    workers: int = 1
    progress: Callable[[str], None] = lambda stage: None


class TrainedTarget(NamedTuple):
    predictor: Predictor
    settings: dict[str, Any]
    """What is stored beside the predictor, as JSON data."""
    watched: NDArray[np.float64]
    baselines: Baselines | None
    evidence: Evidence | None


def require_cases(target: Target, examples: Examples, systems: Sequence[str]) -> None:
    """`systems` are those of the claims' diagnoses."""
    cases, name = examples.case_patients, target.name
    controls = len(np.unique(examples.patient[~examples.label]))
    if cases < MIN_CASES:
        what = "have the event" if target.recurs else "are first diagnosed"
        raise UserError(
            f"{name}: too few cases: {cases} patients {what} within a horizon, and training "
            f"needs at least {MIN_CASES}; give more patients or years, or widen the target's codes or ages"
            + (f". These claims have diagnoses in {' and '.join(systems) or 'no ICD'}" if not cases else "")
        )
    if controls < MIN_CASES:
        raise UserError(f"{name}: too few controls: there are {controls}, and training needs {MIN_CASES}")


def at_most(examples: Examples, count: int, random: np.random.Generator) -> Examples:
    """Whole patients, drawn whatever their outcome."""
    if len(examples.label) <= count:
        return examples
    # Not a number drawn for each patient: under the simulator's seed, those would be their ages.
    patients, place = np.unique(examples.patient, return_inverse=True)
    return examples.take(
        random.permutation(len(patients))[place] < len(patients) * count / len(examples.label)
    )


class _Trial(NamedTuple):
    """A fit on some of the patients, and what the others show of it."""

    fit: Fit
    calibration: NDArray[np.float64]  # on all the others
    threshold: float
    basis: str
    stream: Replay
    risks: dict[str, NDArray[np.float64]]  # of the testing examples


class TargetTraining:
    """The trial and the final fit run side by side. Each has its own random numbers."""

    def __init__(
        self, observed: Observed, encoder: Encoder, target: int, cohort: Cohort, plan: RiskOptions
    ) -> None:
        self._observed, self._encoder, self._target, self._cohort, self._plan = (
            observed,
            encoder,
            target,
            cohort,
            plan,
        )
        self._histories, self._name = observed.histories, encoder.targets[target].name
        self._reporting = plan.report and not plan.quick
        random, everyone = np.random.default_rng(plan.seed), cohort.examples
        self._part = part = _split(self._histories.patients, everyone, random)
        if plan.quick:
            part[part == _TEST] = _FIT
        self._fitting, tuning, testing = (
            everyone.take(part[everyone.patient] == each) for each in (_FIT, _TUNE, _TEST)
        )
        self._tuning, self._testing = (
            at_most(tuning, MAX_JUDGED, random),
            at_most(testing, MAX_JUDGED, random),
        )
        self._limits = _limits(self._histories, encoder, target, everyone)
        self._trees: Future[int] = Future()

    def run(self) -> TrainedTarget:
        histories, encoder, everyone, testing = (
            self._histories,
            self._encoder,
            self._cohort.examples,
            self._testing,
        )
        trial, saved = both(self._trial, self._final, self._plan.workers)
        final_fit, baselines = saved
        fit = final_fit or trial.fit
        final = calibrated(fit, trial.calibration)
        weights = importances(histories, encoder, final, at_most(everyone, 5_000, np.random.default_rng(0)))
        settings = self._limits | {
            "threshold": trial.threshold,
            "threshold_basis": trial.basis,
            "expected_ppv": ppv_at(trial.threshold, trial.risks["model"], testing.label),
            "epsilons": fit.epsilons,
            "importances": weights,
            "trees": fit.trees,
            "cases": everyone.case_patients,
        }
        evidence = Evidence(
            encoder.targets[self._target],
            self._cohort.steps,
            testing,
            trial.risks,
            ages_of(histories, testing),
            histories.sex[testing.patient],
            trial.stream,
            trial.threshold,
            trial.basis,
            final,
            fit.epsilons,
            weights,
        )
        return TrainedTarget(
            final, settings, trial.stream.watched, baselines, evidence if self._reporting else None
        )

    def _learner(self, stage: int) -> Learner:
        random = np.random.default_rng([self._plan.seed, stage])
        return Learner(
            self._histories, self._encoder, self._target, self._plan.published, random, self._plan.workers
        )

    def _baselines(self, examples: Examples, learner: Learner) -> Baselines:
        return fit_baselines(
            self._histories, self._encoder, *subsample(examples, learner.random), learner.workers
        )

    def _trial(self) -> _Trial:
        plan, learner, tuning, testing = self._plan, self._learner(1), self._tuning, self._testing
        cases, diagnosed = self._cohort.examples.case_patients, self._cohort.diagnosed
        try:
            plan.progress(f"{self._name}: fitting on {self._fitting.case_patients:,} of {cases:,} cases")
            diagnosed = diagnosed.take(self._part[diagnosed.patient] == _FIT)
            fit = learner.fit(self._fitting, diagnosed, (lambda: plan.trees or 0) if plan.trees else tuning)
        except BaseException as error:
            self._trees.set_exception(error)
            raise
        self._trees.set_result(plan.trees or fit.trees * 5 // 4)
        plan.progress(f"{self._name}: measuring on held-out patients")
        unseen = Examples._make(np.concatenate([tuning[at], testing[at]]) for at in range(len(tuning)))
        parts, cut = learner.parts(fit, unseen), len(tuning.label)
        calibration = learner.calibration(parts[:cut], tuning)
        risks = expit(calibration[0] + parts @ calibration[1:])
        threshold, basis = best_f1(risks[:cut]), "the best expected F1 on the tuning patients"

        replayed = REPLAYED_PATIENTS if self._reporting else _REPLAYED_FOR_DRIFT
        held_out = learner.random.permutation(np.flatnonzero(self._part != _FIT))
        held_out = np.sort(held_out[: REPLAYED_FOR_A_BUDGET if plan.alert_budget else replayed])
        scope, tested = (
            _narrowed(open_scope(self._encoder), self._target, self._limits),
            calibrated(fit, calibration),
        )
        stream = replay(self._observed, self._encoder, scope, self._target, tested, held_out, plan.workers)
        if plan.alert_budget is not None:
            threshold, basis = stream.threshold_for(plan.alert_budget), budget_basis(plan.alert_budget)
        by_name = {"model": risks[cut:]}
        if self._reporting:
            by_name |= self._baselines(self._fitting, learner).risks(
                self._histories, self._encoder, testing, plan.workers
            )
        return _Trial(fit, learner.calibration(parts, unseen), threshold, basis, stream, by_name)

    def _final(self) -> tuple[Fit | None, Baselines | None]:
        """The saved baselines learn from everyone, as the saved model does, so that `evaluate` is fair."""
        everyone, learner = self._cohort.examples, self._learner(2)
        baselines = self._baselines(everyone, self._learner(3)) if self._reporting else None
        return None if self._plan.quick else learner.fit(
            everyone, self._cohort.diagnosed, self._trees.result
        ), baselines


def budget_basis(budget: float) -> str:
    return f"a budget of {budget:g} alerts a week for each 1,000 patients"


def ppv_at(threshold: float, risks: NDArray[np.float64], labels: NDArray[np.bool_]) -> float | None:
    flagged = labels[risks >= threshold]
    return float(flagged.mean()) if len(flagged) >= _MIN_FOR_A_PPV else None


def _split(patients: int, examples: Examples, random: np.random.Generator) -> NDArray[np.int64]:
    """A part for each patient. Cases are dealt in turn, and then the others, so each part has its share."""
    kind = np.full(patients, 2.0)
    kind[examples.patient] = 1
    kind[examples.patient[examples.label]] = 0
    part = np.empty(patients, np.int64)
    part[np.argsort(kind + random.random(patients))] = _PARTS[np.arange(patients) % len(_PARTS)]
    return part


def best_f1(risks: NDArray[np.float64]) -> float:
    """Calibrated risks stand in for the labels, whose peak a few lucky cases at the top would decide."""
    ranked = np.sort(risks)[::-1]
    return float(ranked[np.argmax(np.cumsum(ranked) / (np.arange(1, len(ranked) + 1) + ranked.sum()))])


def _limits(histories: Histories, encoder: Encoder, target: int, examples: Examples) -> dict[str, Any]:
    """The sexes and ages that training saw. The margin is the horizon that it followed them for."""
    definition = encoder.targets[target]
    ages = ages_of(histories, examples)
    known = ages[~np.isnan(ages)]
    lowest, too_high = age_limits(definition)
    if len(known):
        margin = max(definition.horizon_days / DAYS_A_YEAR, 1.0, 0.05 * known.max())
        lowest, too_high = max(lowest, known.min() - 1), min(too_high, known.max() + margin)
    by_sex = np.bincount(histories.sex[np.unique(examples.patient)], minlength=len(SEXES))
    return {
        "sexes": (by_sex >= _MIN_TO_BE_IN_SCOPE).tolist(),
        "ages": [float(lowest), float(too_high)] if len(known) else [0.0, 0.0],
        "unknown_age": len(np.unique(examples.patient[np.isnan(ages)])) >= _MIN_TO_BE_IN_SCOPE,
    }


def _narrowed(scope: Scope, target: int, limits: dict[str, Any]) -> Scope:
    scope.sexes[target], scope.ages[target] = limits["sexes"], limits["ages"]
    scope.unknown_age[target] = limits["unknown_age"]
    return scope
