"""Trains a coding model.

1. Read the visits once, into examples.
2. Fit trial scorers with the latest visits held out or, when there are few, by cross-validation.
3. Fit the head on what the trials had not seen, and measure them there.
4. Fit the scorer that is saved, on every visit.
"""

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import orjson

from core.coding.code_views import CodeViews
from core.coding.coder import Coder
from core.coding.evaluation.measure import Measurement
from core.coding.evaluation.novelty import noting_keys, remember_visits
from core.coding.examples import MAX_HELD_OUT, MAX_HELD_OUT_TEXTS, Examples, Spool, gather_examples
from core.coding.facts import ITEM_COLUMNS, KNOWN_AFTERWARDS, NEVER_FEATURES, SOURCES
from core.coding.methods.scorers import DEFAULT_METHOD
from core.coding.model import CodingCard, CodingModel, Head, Setup
from core.coding.network.scoring import Network
from core.coding.scorer import Frequencies
from core.coding.text.names import pack_names, prepare, unpack_names
from core.coding.text.reader import shipped_trees
from core.coding.training import heads
from core.coding.training.blending import fit_blend, use_blend
from core.coding.training.code_set import choose_system, cut_of
from core.coding.training.fit_inputs import FitInputs, MapFunction, WarmStart
from core.coding.training.ranker_fits import MIN_TEXTS, fit_rankers
from core.coding.training.trial_fits import fit_scorers
from core.coding.visit_record import VisitRecord
from core.coding.visit_text import TextCoder
from core.coding.vocabulary import EMPTY
from core.contracts.errors import UserError
from core.engine.model_files import ModelFiles, pack_json
from core.icd.catalogue import Catalogue, published
from core.icd.codes import CM
from core.icd.official_files import Term

MIN_VISITS = 20
CROSS_VALIDATE_UP_TO = 2_000
_FOLDS = 5
_HELD_OUT_SHARE = 0.1
_MIN_TO_REFIT_HEAD = 500


@dataclass(frozen=True)
class CodingOptions:
    """`catalogue` and `snomed` are called with the code system. An `earlier` model is updated, and lends its
    setup. A `base` lends only the code releases and names that were loaded into it.

    `small` asks for a model that trains in seconds, for a demonstration. The number of `workers`, which
    are threads, does not change the model.
    """

    method: str = DEFAULT_METHOD
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    sources: Sequence[str] = SOURCES
    system: str | None = None
    catalogue: Callable[[str], Catalogue] | None = None
    snomed: Callable[[str], Sequence[Term]] | None = None
    open_days: int | None = None
    earlier: ModelFiles | None = None
    base: ModelFiles | None = None
    simulated: bool = False
    small: bool = False
    workers: int = 1


def train(
    visits: Iterable[VisitRecord],
    plan: CodingOptions,
    progress: Callable[[str], None] = lambda _: None,
    spool: Callable[[], Spool] = Spool,
) -> ModelFiles:
    """The same visits in the same order give the same model. Raises UserError if they are too few."""
    lender = plan.earlier or plan.base
    base = CodingModel.from_files(lender) if lender else CodingModel.untrained(shipped_trees())
    earlier = base if plan.earlier and base.vocabulary.codes else None
    trees = earlier.match_trees if earlier else shipped_trees()
    first_reader = TextCoder(base.catalogue, trees, base.names, None)
    ignored = sorted(NEVER_FEATURES | {*plan.ignore} | ({*KNOWN_AFTERWARDS} - {*plan.keep}))
    setup = earlier.setup if earlier else Setup(plan.method, ignored, list(plan.sources), None, 0, 0)
    keys: list[str] = []
    examples = gather_examples(
        noting_keys(visits, keys), frozenset(setup.ignored), setup.sources, first_reader, spool
    )
    if len(examples) < MIN_VISITS:
        raise UserError(
            f"training needs {MIN_VISITS} visits with both codes and evidence, and found {len(examples)}; "
            f"{examples.tally['without codes']:,} had no codes"
        )
    draft = _draft(examples, plan, setup, earlier, replace(base, match_trees=trees), progress)
    training_set = draft.vocabulary.training_set(examples)
    start = WarmStart(earlier.scorer.arrays, earlier.vocabulary) if earlier else None
    inputs = FitInputs(
        setup.method, training_set, draft.vocabulary, draft.catalogue, progress, start, small=plan.small
    )
    crossed = len(examples) <= CROSS_VALIDATE_UP_TO
    held = dict(examples.latest) if crossed else _latest(examples)
    groups = [list(held)[n::_FOLDS] for n in range(_FOLDS)]
    trials, scorer = fit_scorers(draft, inputs, groups if crossed else [list(held)], plan.workers)

    progress("calibrating on held-out visits")
    views = CodeViews(draft.vocabulary.codes, draft.code_set, draft.setup.cut)
    text = TextCoder(draft.catalogue, trees, draft.names, draft.vocabulary.features)
    folds = []
    for trial, group in zip(cycle(trials), groups):
        coder, unseen = Coder(trial, views, text), [VisitRecord.unpack(held[position]) for position in group]
        folds.append(heads.Fold(coder, unseen, [coder.case(visit) for visit in unseen]))
    # A few new visits are too few to judge by, so an update with them keeps what was judged before.
    kept = earlier if len(held) < _MIN_TO_REFIT_HEAD else None
    if isinstance(scorer, Network) and setup.method == DEFAULT_METHOD:
        blend = kept.scorer.arrays["blend"] if kept else fit_blend(folds)
        use_blend(folds, blend)
        scorer = scorer.blended(blend)
    random = np.random.default_rng(0)
    with ThreadPoolExecutor(plan.workers) as pool:
        head = _fit_head(folds, earlier.head if earlier else None, kept is not None, random, pool.map)
    progress("measuring on held-out visits")
    measurement = Measurement()
    for fold in folds:
        measurement.add(fold.coder, fold.visits)
    model = replace(draft, scorer=scorer, head=head)
    held_out = {"visits": len(held), "by": "cross-validation" if crossed else "time", **measurement.figures()}
    histograms = heads.expected_histograms(folds, random)
    return remember_visits(
        model.to_files(_card(model, examples, plan, held_out, histograms)), keys, plan.earlier
    )


def _draft(
    examples: Examples,
    plan: CodingOptions,
    setup: Setup,
    earlier: CodingModel | None,
    base: CodingModel,
    progress: Callable[[str], None],
) -> CodingModel:
    """With no head, and a scorer that has learnt nothing yet."""
    vocabulary = (earlier.vocabulary if earlier else EMPTY).extended(examples, setup.method == DEFAULT_METHOD)
    if all(name.startswith(("code:", "category:", "setting:", "period:")) for name in vocabulary.features):
        raise UserError("no drug, test, field or word occurs in three visits: train on more of them")
    progress(
        f"{len(examples):,} visits, {len(vocabulary.codes):,} codes, {len(vocabulary.features):,} features"
    )
    system = earlier.catalogue.system if earlier else plan.system or choose_system(examples)
    catalogue = base.catalogue if earlier or (system == CM and base.catalogue.dated) else published(system)
    catalogue = plan.catalogue(system) if plan.catalogue else catalogue
    days = [*examples.days[examples.days > 0].tolist(), *filter(None, (setup.first_day, setup.last_day))]
    # One mistyped year must not become the period by which new visits are judged.
    plausible = np.quantile(days, 0.99) + 366 if days else 0
    first, last = min(days, default=0), max((day for day in days if day <= plausible), default=0)
    setup = replace(
        setup, cut=cut_of(vocabulary, catalogue), first_day=first, last_day=max(last, setup.last_day)
    )
    setup = replace(setup, open_days=plan.open_days or setup.open_days)
    terms = [*(plan.snomed(system) if plan.snomed else ())]
    if plan.catalogue:
        terms += [Term(code, title, "title") for code, title in catalogue.titles.items()]
    names = base.names
    if terms:
        progress("indexing the names of codes")
        names = pack_names(sorted({*prepare(terms), *(unpack_names(names) if names else ())}))
    scorer = Frequencies({"shares": vocabulary.shares})
    return CodingModel(setup, vocabulary, catalogue, scorer, base.match_trees, names)


def _latest(examples: Examples) -> dict[int, bytes]:
    """The latest tenth, and the latest of those with text, of which there may be few."""
    count = min(int(len(examples) * _HELD_OUT_SHARE), MAX_HELD_OUT)
    texts = max(int(examples.tally["with text"] * _HELD_OUT_SHARE), MIN_TEXTS)
    return dict(examples.latest[-count:] + examples.latest_texts[-min(texts, MAX_HELD_OUT_TEXTS) :])


def _fit_head(
    folds: Sequence[heads.Fold],
    earlier: Head | None,
    keep: bool,
    random: np.random.Generator,
    parallel_map: MapFunction,
) -> Head:
    """Also gives each fold the head by which it is measured. With `keep`, only the ranker is fitted again."""
    head = earlier if earlier and keep else heads.calibrate(folds, random)
    for fold in folds:
        fold.use(head)
    rankers = fit_rankers(folds, earlier.ranker if earlier else None, random, parallel_map)
    for fold, ranker in zip(folds, rankers, strict=False):
        fold.use(replace(head, ranker=ranker))
    if not keep:
        weights, doubt_below = heads.fit_support(folds, random)
        head = replace(head, support_weights=weights, doubt_below=doubt_below)
        for fold, ranker in zip(folds, rankers, strict=False):
            fold.use(replace(head, ranker=ranker))
    return replace(head, ranker=rankers[-1])


def _card(
    model: CodingModel,
    examples: Examples,
    plan: CodingOptions,
    held_out: dict[str, Any],
    histograms: dict[str, list[float]],
) -> CodingCard:
    setup = model.setup
    first, last = (dt.date.fromordinal(day or 1) for day in (setup.first_day, setup.last_day))
    known = examples.fields.union(NEVER_FEATURES, KNOWN_AFTERWARDS, ["notes"], *ITEM_COLUMNS.values())
    return CodingCard(
        simulated=plan.simulated or bool(plan.earlier and CodingCard.of(plan.earlier).simulated),
        training_window=(first, last) if setup.last_day else None,
        expected_histograms=histograms,
        method=setup.method,
        system=model.catalogue.system,
        own_code_list=model.catalogue.own,
        codes_cut_to=setup.cut,
        sources=setup.sources,
        ignored=sorted({*setup.ignored} - NEVER_FEATURES),
        columns_not_found=sorted({*plan.ignore, *plan.keep} - known),
        open_days=setup.open_days,
        visits=model.vocabulary.visits,
        left_out={reason: examples.tally[reason] for reason in ("without codes", "without evidence")},
        codes=len(model.vocabulary.codes),
        features=len(model.vocabulary.features),
        learnt_from_text=model.head.ranker is not None,
        updates=plan.earlier and plan.earlier.version,
        held_out=orjson.loads(pack_json(held_out)),
    )
