"""From a population to a saved risk model."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from core.contracts.errors import UserError
from core.engine.model_files import ModelFiles, pack_json
from core.history.codes import CATEGORIES, CATEGORY_SHIFT, ICD_SYSTEMS, SYSTEM_SHIFT, SYSTEMS
from core.history.days import NO_DAY, date_of
from core.history.histories import Histories
from core.history.observation import Observed, observe
from core.history.service_categories import common_categories
from core.ml.drift import histogram, quantile_edges, shares
from core.ml.parallel import parallel_map
from core.risk import drift
from core.risk.card import RiskCard
from core.risk.code_table import categories_of
from core.risk.encoder import Encoder
from core.risk.model import FORMAT
from core.risk.targets import MAX_TARGETS, Target
from core.risk.training.cohort import CHUNK, Cohort, days_needed, open_scope, select_cohort
from core.risk.training.evidence import Evidence
from core.risk.training.one_target import (
    WINDOW_WEEKS,
    RiskOptions,
    TargetTraining,
    TrainedTarget,
    require_cases,
)

_MIN_CODES_OF_A_CATEGORY = 5
_MIN_CODES_OF_A_SYSTEM = 100
_MAX_CATEGORIES = 3_000
# Each fit holds its own examples, about 0.4 GB at most.
_MAX_TARGETS_AT_ONCE = 2


class Trained(NamedTuple):
    files: ModelFiles
    evidence: list[Evidence]
    """For each target, unless the plan has no report."""
    warnings: list[str]


def train_risk(histories: Histories, targets: Sequence[Target], plan: RiskOptions) -> Trained:
    """The same arguments give the same model. Raises UserError at once if the data cannot serve."""
    if len({target.name for target in targets}) < len(targets) or not 1 <= len(targets) <= MAX_TARGETS:
        raise UserError(f"give 1 to {MAX_TARGETS} targets, each with a name of its own")
    arrivals = float(np.mean(histories.received_day != NO_DAY)) if len(histories.received_day) else 0.0
    observed = observe(histories, plan.lag_days, days_needed(targets, plan.min_history_weeks))
    encoder = make_encoder(observed, targets, plan)

    def cohort_of(position: int) -> Cohort:
        random = np.random.default_rng(plan.seed)
        cohort = select_cohort(observed, encoder, open_scope(encoder), position, random, workers=plan.workers)
        require_cases(targets[position], cohort.examples, _system_names(encoder))
        return cohort

    cohorts = list(map(cohort_of, range(len(targets))))
    at_once = min(plan.workers, len(targets), _MAX_TARGETS_AT_ONCE)
    each_plan = replace(plan, workers=-(-plan.workers // at_once))

    def train_one(position: int) -> TrainedTarget:
        return TargetTraining(observed, encoder, position, cohorts[position], each_plan).run()

    trained = parallel_map(train_one, range(len(targets)), at_once)
    card = _card(observed, encoder, trained, plan, arrivals).to_json()
    evidence = [each.evidence for each in trained if each.evidence]
    warnings = [*observed.warnings, *_warnings(observed, encoder)]
    return Trained(ModelFiles("risk", FORMAT, card, _files(encoder, trained)), evidence, warnings)


def _warnings(observed: Observed, encoder: Encoder) -> list[str]:
    """Of a code system that the data takes up only in its last horizon, as at the change to ICD-10."""
    histories, last = (
        observed.histories,
        observed.last_day - min(target.horizon_days for target in encoder.targets),
    )
    stride = 1 + len(histories.service_day) // CHUNK
    coded = stride * np.flatnonzero(histories.code_starts[1::stride] > histories.code_starts[:-1:stride])
    systems = histories.codes[histories.code_starts[coded]] >> SYSTEM_SHIFT
    early = histories.service_day[coded] <= last
    return [
        f"Nearly all {name} codes are too recent to have an outcome. The model reads them by disease group "
        "alone, and these figures do not cover them: train again when they are a horizon old."
        for system, name in enumerate(SYSTEMS)
        if encoder.systems >> system & 1
        and 20 * np.sum(early & (systems == system)) < np.sum(systems == system)
    ]


def make_encoder(observed: Observed, targets: Sequence[Target], plan: RiskOptions) -> Encoder:
    """The window is cut to what the data can fill: counts over a longer one would outgrow the training's."""
    histories, raw = observed.histories, np.zeros(CATEGORIES, np.int64)
    for start in range(0, len(histories.codes), CHUNK):
        raw += np.bincount(histories.codes[start : start + CHUNK] >> CATEGORY_SHIFT, minlength=CATEGORIES)
    # No disease group has SNOMED codes, so it must stay a system that the model never saw.
    raw.reshape(len(SYSTEMS), -1)[len(ICD_SYSTEMS) :] = 0
    met = np.flatnonzero(raw) << CATEGORY_SHIFT
    by_system = np.bincount(met >> SYSTEM_SHIFT, raw[raw > 0], len(SYSTEMS))
    counts = np.bincount(categories_of(met), raw[raw > 0], 1)
    common = np.flatnonzero(counts >= _MIN_CODES_OF_A_CATEGORY)
    vocabulary = common[np.argsort(-counts[common], kind="stable")][:_MAX_CATEGORIES]
    systems = sum(
        1 << system for system in range(len(SYSTEMS)) if by_system[system] >= _MIN_CODES_OF_A_SYSTEM
    )

    services = common_categories(histories.services, _MIN_CODES_OF_A_CATEGORY)[:_MAX_CATEGORIES]

    available = (observed.last_day - observed.first_day - max(each.horizon_days for each in targets)) // 7 + 1
    window = max(min(plan.lookback_weeks or WINDOW_WEEKS, available), plan.min_history_weeks)
    sizes = systems, window, plan.min_history_weeks
    return Encoder(
        dict(plan.groups), targets, vocabulary.tolist(), *sizes, plan.lookback_weeks is None, services
    )


def fingerprint(histories: Histories) -> list[int]:
    """Enough to notice that a model is being judged on the data it learnt from."""
    return [histories.patients, len(histories.service_day), int(histories.service_day.sum(dtype=np.int64))]


def _files(encoder: Encoder, trained: Sequence[TrainedTarget]) -> dict[str, bytes]:
    # The features' histograms count a row that any target scores, so the widest target stands for them.
    widest = max((each.watched for each in trained), key=len)
    values = [*widest.T[:-1], *(each.watched[:, -1] for each in trained)]
    edges = [quantile_edges(own, drift.BINS) for own in values]
    stored = {
        # Pairs, since the order of the groups matters and stored objects are sorted by key.
        "groups": list(encoder.groups.items()),
        "encoder": {each.name: getattr(encoder, each.name) for each in fields(encoder)[2:]},
        "features": [name for name, _ in encoder.descriptions],
        "targets": [
            each.settings | {"definition": vars(target), "predictor": each.predictor.to_json()}
            for target, each in zip(encoder.targets, trained, strict=True)
        ],
        "drift_edges": edges,
        "drift_shares": [shares(histogram(*pair, "below")) for pair in zip(values, edges, strict=True)],
    }
    files = {"model.json": pack_json(stored)}
    for target, each in zip(encoder.targets, trained, strict=True):
        files[f"trees-{target.name}.txt"] = each.predictor.trees.encode()
        if each.baselines:
            files[f"baselines-{target.name}.json"] = pack_json(each.baselines._asdict())
    return files


def _card(
    observed: Observed, encoder: Encoder, trained: Sequence[TrainedTarget], plan: RiskOptions, arrivals: float
) -> RiskCard:
    def summary(target: Target, each: TrainedTarget) -> dict[str, Any]:
        found = vars(target) | {key: each.settings[key] for key in ("cases", "trees", "threshold", "ages")}
        found["top_features"] = list(each.settings["importances"])[:10]
        if each.evidence:
            found["held_out_auc"] = each.evidence.aucs
        return found

    histories = observed.histories
    return RiskCard(
        simulated=plan.simulated,
        training_window=(date_of(observed.first_day), date_of(observed.last_day)),
        features="published" if plan.published else "extended",
        patients=histories.patients,
        claims=len(histories.service_day),
        fingerprint=fingerprint(histories),
        systems=_system_names(encoder),
        groups=list(encoder.groups),
        lookback_weeks=encoder.lookback_weeks,
        whole_history=encoder.whole_history,
        min_history_weeks=encoder.min_history_weeks,
        lag_days=plan.lag_days,
        share_with_received_date=arrivals,
        seed=plan.seed,
        targets={
            target.name: summary(target, each) for target, each in zip(encoder.targets, trained, strict=True)
        },
    )


def _system_names(encoder: Encoder) -> list[str]:
    return [name for bit, name in enumerate(SYSTEMS) if encoder.systems >> bit & 1]
