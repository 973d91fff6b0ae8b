"""AUC of the served risk score beside plain LightGBM on the same inputs, and beside age and sex alone.

    python -m benchmarks.risk_accuracy [services] [meps] [synpuf] [order] [infants] [--published] [--window]

Each figure is of a whole model, trained as `chartstream train risk` does and scored as the stream does,
on patients that it never saw. The baselines learn from the same patients at the index date. Their inputs
come from the 52 weeks before that date, and the label from the year after. A patient whom the model will
not score (an infant of a few weeks) stays in, with the lowest rank.

On MEPS, the method's settings were chosen on the first three of the five folds. `--window` trains with
`--lookback-weeks 52`.
"""

import datetime as dt
import hashlib
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import SHARED_DATA
from core.feeds.records import ReadOptions
from core.history.code_sets import contains
from core.history.codes import CATEGORY_SHIFT
from core.history.days import NEVER, NO_DAY, day_of
from core.history.histories import SETTINGS, Histories
from core.ml.ragged import owners_of
from core.risk.model import RiskModel
from core.risk.targets import TARGETS, Target, parse_target
from core.risk.training.metrics import Ranking, estimate, resample
from core.risk.training.one_target import RiskOptions
from core.risk.training.train import train_risk
from core.simulation.population import Simulation, SimulationOptions
from streams.datasets.population import load_population

BASELINE = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 7,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "lambda_l2": 10,
    "seed": 0,
    "num_threads": 1,
    "verbose": -1,
}
TUNING_FOLDS = 3
Mask = NDArray[np.bool_]


class Study(NamedTuple):
    histories: Histories
    index_day: int
    horizon_days: int
    targets: list[Target]
    held_out: list[Mask]
    has_services: bool = False


class Outcome(NamedTuple):
    """Of one target's cohort. `ranks` are each contender's, within folds."""

    target: Target
    labels: Mask
    ranks: dict[str, NDArray[np.float64]]
    cohorts: dict[str, Mask]
    predicted_over_observed: float


def buckets(keys: list[str]) -> NDArray[np.int64]:
    return np.array(
        [int(hashlib.sha256(f"split-v1:{key}".encode()).hexdigest()[:8], 16) % 20 for key in keys]
    )


def meps(folder: str = "meps") -> Study:
    """Five folds by household."""
    population = load_population([SHARED_DATA / "claims" / folder], ReadOptions())
    fold = buckets([id_[:8] for id_ in population.ids]) % 5
    targets = [TARGETS[name] for name in ("diabetes", "hypertension", "depression", "asthma")]
    return Study(
        population.histories, day_of(dt.date(2012, 1, 1)), 366, targets, [fold == k for k in range(5)]
    )


def services() -> Study:
    """The data's own baseline counts every stay, as `any_admission` does."""
    study = meps("meps-services")
    every_stay = replace(TARGETS["admission"], name="any_admission", exclude={})
    events = every_stay, TARGETS["emergency"], TARGETS["admission"]
    return study._replace(targets=[*study.targets, *events], has_services=True)


def synpuf() -> Study:
    """With the codes of the data's own baselines, which are fewer than the built-in targets'."""
    population = load_population([SHARED_DATA / "claims" / "synpuf-inpatient"], ReadOptions())
    targets = list(map(parse_target, ("heart_failure=428", "ckd=585", "copd=491,492,496")))
    return Study(
        population.histories, day_of(dt.date(2009, 1, 1)), 364, targets, [buckets(population.ids) >= 15]
    )


def _simulated(options: SimulationOptions) -> Study:
    histories = Simulation(12_000, options).population.histories
    return Study(
        histories, day_of(options.end) - 2 * 364, 364, [TARGETS["autism"]], [np.arange(12_000) % 4 == 0]
    )


def order() -> Study:
    return _simulated(SimulationOptions(seed=1, years=3, children=1, services=False))


def infants() -> Study:
    """At the index date they are aged two and a half to four."""
    return _simulated(SimulationOptions(seed=1, years=6, infants=1, services=False))


def baseline_inputs(study: Study) -> tuple[NDArray[np.float64], Any]:
    """Age, sex and the number of claims; and those with all that plain LightGBM reads."""
    histories, index, count = study.histories, study.index_day, study.histories.patients
    patient = owners_of(histories.claim_starts)
    known = (histories.service_day < index) & (histories.received_day < index)

    def totals(claims: NDArray[np.int64], kinds: Any, weeks: int = 52, values: Any = 1.0) -> Any:
        kept = (known & (histories.service_day >= index - 7 * weeks))[claims]
        column = np.unique(np.broadcast_to(kinds, len(claims)), return_inverse=True)[1]
        cells = np.broadcast_to(values, len(claims))[kept], (patient[claims[kept]], column[kept])
        return sparse.csr_matrix(cells, (count, column.max() + 1))

    every, coded = np.arange(len(patient)), owners_of(histories.code_starts)
    visits = totals(every[histories.setting != SETTINGS.index("pharmacy")], 0).toarray()
    general = np.column_stack([(index - histories.birth_day) / 365.25, histories.sex == 1, visits])
    parts = [general, *(totals(coded, histories.codes >> CATEGORY_SHIFT, weeks) for weeks in (52, 13))]
    if study.has_services:
        paid, spelt = np.nan_to_num(histories.paid), histories.services >= 0
        parts += [
            totals(every, histories.setting),
            totals(every, 0, values=paid),
            totals(every, histories.setting, values=paid),
            totals(owners_of(histories.service_starts)[spelt], histories.services[spelt]),
        ]
    return general, sparse.hstack(parts, "csr")


def cohort_and_labels(study: Study, target: Target) -> tuple[Mask, Mask]:
    histories, index = study.histories, study.index_day
    if target.recurs:
        is_event = histories.setting == SETTINGS.index(target.settings[0])
        is_event[owners_of(histories.code_starts)[contains(target.exclude, histories.codes)]] = False
        claims = np.flatnonzero(is_event & (histories.service_day >= index))
    else:
        claims = owners_of(histories.code_starts)[contains(target.codes, histories.codes)]
    first, observed = np.full(histories.patients, NEVER), np.full(histories.patients, NO_DAY)
    np.minimum.at(first, owners_of(histories.claim_starts)[claims], histories.service_day[claims])
    np.maximum.at(observed, owners_of(histories.span_starts), histories.span_last_day)
    return (first >= index) & (observed >= index), first < index + study.horizon_days


def compare(study: Study, plan: RiskOptions) -> Iterator[Outcome]:
    histories, count = study.histories, study.histories.patients
    general, design = baseline_inputs(study)
    served = np.zeros((count, len(study.targets)))
    for test in study.held_out:
        model = RiskModel(train_risk(histories.take(np.flatnonzero(~test)), study.targets, plan).files)
        as_of = np.full(test.sum(), study.index_day - 1, np.int32)
        served[test] = np.nan_to_num(model.score_rows(histories, np.flatnonzero(test), as_of).risk)

    for position, target in enumerate(study.targets):
        cohort, labels = cohort_and_labels(study, target)
        ranks = {name: np.zeros(count) for name in ("model", "LightGBM", "age and sex")}
        for fold in study.held_out:
            train, test = cohort & ~fold, cohort & fold
            rounds = 200 if study.has_services else 150
            trees = lightgbm.train(BASELINE, lightgbm.Dataset(design[train], labels[train]), rounds)
            line = LogisticRegression(C=1e6, max_iter=1000).fit(general[train, :2], labels[train])
            scores = (
                served[test, position],
                trees.predict(design[test]),
                line.decision_function(general[test, :2]),
            )
            for own, values in zip(ranks.values(), scores, strict=True):
                own[test] = rankdata(values) / (test.sum() + 1)
        judged = cohort & np.any(study.held_out, 0)
        cohorts = {"all": judged, "with a claim": judged & (general[:, 2] > 0)}
        if study.held_out[TUNING_FOLDS:]:
            cohorts["other folds"] = judged & np.any(study.held_out[TUNING_FOLDS:], 0)
        yield Outcome(target, labels, ranks, cohorts, served[judged, position].mean() / labels[judged].mean())


def main(arguments: list[str]) -> None:
    studies = {"services": services, "meps": meps, "synpuf": synpuf, "order": order, "infants": infants}
    plan = RiskOptions(
        published="--published" in arguments,
        lookback_weeks=52 if "--window" in arguments else None,
        report=False,
        workers=int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1),
    )
    headings = "data | target | cohort | patients | cases | age and sex | LightGBM | model | gain (95%)"
    print(f"| {headings} | predicted / observed |\n{'|---' * 10}|")
    for data in [name for name in arguments if name in studies] or studies:
        of_new_codes: dict[str, list[Any]] = {}
        for target, labels, ranks, cohorts, ratio in compare(studies[data](), plan):
            for cohort, kept in cohorts.items():
                draws = resample(
                    np.flatnonzero(kept), [Ranking(labels[kept], own[kept]) for own in ranks.values()]
                )
                model, trees, plain = (np.array([curves.auc for curves in each]) for each in draws)
                gain, low, high = estimate(model - trees)
                of_new_codes.setdefault(cohort, []).extend([(trees[0], model[0])] * (not target.recurs))
                print(
                    f"| {data} | {target.name} | {cohort} | {kept.sum():,} | {labels[kept].sum():,} "
                    f"| {plain[0]:.3f} | {trees[0]:.3f} | {model[0]:.3f} "
                    f"| {gain:+.4f} ({low:+.3f} to {high:+.3f}) | {f'{ratio:.2f}' * (cohort == 'all')} |",
                    flush=True,
                )
        for cohort, pairs in of_new_codes.items():
            theirs, ours = np.mean(pairs, 0)
            print(
                f"| {data} | mean of new codes | {cohort} | | | "
                f"| {theirs:.3f} | {ours:.3f} | {ours - theirs:+.4f} | |"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
