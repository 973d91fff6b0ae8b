"""From visits to the odds of each code, under the rules. Serving and evaluation both come through here."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from core.coding.chart import PastCode, RecordedCode, Review
from core.coding.code_views import CodeView, CodeViews
from core.coding.facts import SOURCE_OF_KIND, TEXT, context_of, fact_of_row, facts_of, text_of
from core.coding.guideline_tables import is_needless
from core.coding.guidelines import Dismissal, Finding
from core.coding.model import CodingModel
from core.coding.ranker import Associations, Candidates, Memory, candidates_of
from core.coding.rows import Encoded, Encoder, FeatureRows, Float32s, rows_of
from core.coding.text.leads import Lead
from core.coding.visit_record import DIAGNOSIS, DRUG, LAB, VisitRecord
from core.coding.visit_text import TextCoder, VisitText
from core.contracts.suggestions import MAX_SUGGESTIONS, Quote
from core.icd.catalogue import lineage
from core.ml.kernel import kernel

VISITS_AT_ONCE = 64
"""So that a chunk's scores stay in the processor's cache."""
_LIKELIEST = 3 * MAX_SUGGESTIONS
_ITEM_SOURCES = SOURCE_OF_KIND[DRUG], SOURCE_OF_KIND[LAB]


@dataclass(slots=True)
class Case:
    """A visit at one moment, as a model reads it.

    `facts` start with the context, end with the text if there is any, and omit recorded codes. `named`,
    `barred` and `leads` are what the text gives, withholds and hints at, spelt as in the visit's code set.
    `listed` is `recorded` with the feed's codes that a review rejected.
    """

    facts: list[Encoded]
    recorded: dict[str, RecordedCode]
    view: CodeView
    sex: str | None
    age: float | None
    inpatient: bool
    history: Sequence[PastCode]
    reviews: Mapping[str, Review]
    text: VisitText | None = None
    named: Mapping[str, Finding] = field(default_factory=dict)
    barred: Mapping[str, Dismissal] = field(default_factory=dict)
    associations: Associations | None = None
    listed: Sequence[RecordedCode] = ()
    leads: Mapping[str, Lead] = field(default_factory=dict)

    @property
    def has_evidence(self) -> bool:
        """Age and sex shift the odds of codes, and are evidence of none."""
        return self.text is not None or any(fact.label and fact.features for fact in self.facts)

    def contradicts(self, code: str) -> bool:
        """A relative's diabetes, or portal hypertension, does not speak against the code."""
        return code in self.barred and self.barred[code].reason not in ("elsewhere", "nested")

    def withheld(self, ranked: bool) -> set[str]:
        """Drugs and results may still point to what the text does not contradict. And a site can teach its
        ranker to give a vague code beside a specific one."""
        has_items = any(fact.label and fact.features and fact.source in _ITEM_SOURCES for fact in self.facts)
        codes = filter(self.contradicts, self.barred) if has_items else self.barred
        return {code for code in codes if not (ranked and self.barred[code].reason == "replaced")}

    def with_codes(self, codes: Sequence[str]) -> "Case":
        return replace(self, recorded={code: RecordedCode(code, code, 0) for code in codes}, listed=())

    def keep_facts(self, kept: Sequence[bool]) -> "Case":
        """The context always stays."""
        facts = [
            fact if keep or not n else fact._replace(features=b"")
            for n, (fact, keep) in enumerate(zip(self.facts, kept, strict=True))
        ]
        if self.text is None or kept[-1]:
            return replace(self, facts=facts)
        return replace(self, facts=facts, text=None, named={}, barred={}, associations=None, leads={})


class Odds(NamedTuple):
    """Log odds of each of the model's codes and, by case, of others that its text names."""

    facts: list[list[Encoded]]
    rows: FeatureRows
    columns: Float32s
    others: dict[int, dict[str, float]]


class Coder:
    def __init__(
        self, model: CodingModel, views: CodeViews | None = None, text: TextCoder | None = None
    ) -> None:
        """Coders of one vocabulary may share `views` and `text`, which take time to build."""
        # The products are small, and BLAS's threads would spin against the process's other work.
        threadpool_limits(1, "blas")
        vocabulary = model.vocabulary
        self.model = model
        self.views = views or CodeViews(vocabulary.codes, model.code_set, model.setup.cut)
        self.text = text or TextCoder(model.catalogue, model.match_trees, model.names, vocabulary.features)
        self._ignored = frozenset(model.setup.ignored)
        self._encoder = Encoder(vocabulary.feature_numbers.get, self._ignored)
        self._memory = (
            Memory(model.scorer.arrays, vocabulary) if "hint_counts" in model.scorer.arrays else None
        )

    def case(self, visit: VisitRecord) -> Case:
        setup, day, sex, age = self.model.setup, visit.date, visit.sex, visit.age
        inpatient = visit.setting == "ipd"
        view = self.views.on((inpatient and visit.discharge_date) or day, visit.system)
        facts = [context_of(visit.setting, setup.nearest_known_day(day), sex, age)]
        facts += facts_of(visit, self._ignored, setup.sources)
        recorded = {each.code: each for each in visit.standing()}
        encoded = list(map(self._encoder.__getitem__, facts))
        case = Case(encoded, recorded, view, sex, age, inpatient, visit.history, visit.reviews)
        case.listed = visit.diagnoses()
        if text := text_of(visit, self.text, self._ignored, setup.sources, view.rules.catalogue.system):
            self._add_text(case, text)
        return case

    def _add_text(self, case: Case, text: VisitText) -> None:
        fact = self._encoder[TEXT, *text.features.split()]
        named: dict[str, Finding] = {}
        for found in sorted(text.findings.coded.values(), key=lambda each: -each.log_odds):
            if code := case.view.from_text(found.code):
                named.setdefault(code, found)
        dismissed = ((case.view.from_text(code), why) for code, why in text.findings.dismissed.items())
        # What a report says is the evidence, and not that a study was done.
        case.facts = [each._replace(label="") if each.source == fact.source else each for each in case.facts]
        case.facts.append(fact)
        case.text, case.named = text, named
        case.barred = {code: why for code, why in dismissed if code and code not in named}
        if self._memory:
            case.associations = self._memory.associations(np.frombuffer(fact.features, np.int32))
            spelt = ((case.view.from_text(code), lead) for code, lead in reversed(text.leads.items()))
            case.leads = {code: lead for code, lead in spelt if code and code not in case.barred}

    def signature(self, kind: str, row: Sequence[Any]) -> Hashable | None:
        """Equal for items that are the same to the model, and None for one that it never met."""
        return self._encoder[fact_of_row(kind, row)].features or None

    def associated_quotes(self, case: Case, code: str) -> list[Quote]:
        """The name or word in the text that most often went with this code in training, if any did."""
        column = case.view.column.get(code)
        if code in case.barred and case.barred[code].reason != "replaced":
            return []
        if (
            case.text is None
            or case.associations is None
            or column is None
            or case.associations.keys[column] < 0
        ):
            return []
        return case.text.quotes(self.model.vocabulary.features[case.associations.keys[column]])

    def calibrated(self, cases: Sequence[Case]) -> Odds:
        """The scorer's own log odds, before what the text names and the rules."""
        nearest, head = self.model.vocabulary.nearest, self.model.head
        facts = [
            case.facts + [self._encoder[DIAGNOSIS, nearest(code)] for code in sorted(case.recorded)]
            if case.recorded
            else case.facts
            for case in cases
        ]
        rows = rows_of(facts)
        scores = self.model.scorer.scores(rows)
        for case, row in zip(cases, scores, strict=True):
            case.view.fold(row)
        _calibrate(scores, *np.array((head.slope, head.upper_slope, head.knee, head.at_knee), np.float32))
        return Odds(facts, rows, scores, {})

    def candidates(self, case: Case, scores: Float32s) -> Candidates:
        assert self._memory is not None
        assert case.associations is not None
        known = self._memory, case.view, self.model.vocabulary
        return candidates_of(case.named, case.leads, scores, case.associations, *known, list(case.recorded))

    def odds(self, cases: Sequence[Case]) -> Odds:
        """With no code barred."""
        odds, ranker = self.calibrated(cases), self.model.head.ranker
        for n, (case, row) in enumerate(zip(cases, odds.columns, strict=True)):
            if ranker and case.associations is not None:
                candidates = self.candidates(case, row)
                odds.others[n] = _overrule(
                    row, candidates, candidates.priors + ranker.forest.raw(candidates.features)
                )
            elif case.named:
                odds.others[n] = _add_named(row, case)
        return odds

    def allowed_odds(self, cases: Sequence[Case]) -> Odds:
        """Minus infinity for what is recorded, withheld or against a rule, and for all with no evidence."""
        odds = self.odds(cases)
        for n, (case, row) in enumerate(zip(cases, odds.columns, strict=True)):
            view = case.view
            row += view.bars(case.sex, None if case.age is None else int(case.age))
            if not case.has_evidence:
                row[:] = -np.inf
            elif case.recorded or case.text:
                closed = {
                    *case.withheld(self.model.head.ranker is not None),
                    *(heading for code in case.recorded for heading in lineage(code)),
                }
                if sound := [code for code in case.recorded if not case.contradicts(code)]:
                    closed.update(code for code in case.named if is_needless(code, sound, self.text.tree))
                closed.update(self._outdone(case, row, odds.others.get(n, {})))
                row[[view.column[code] for code in closed if code in view.column]] = -np.inf
                odds.others[n] = {
                    code: value
                    for code, value in odds.others.get(n, {}).items()
                    if code not in closed and view.rules.suits(code, case.sex, case.age)
                }
        return odds

    def _outdone(self, case: Case, row: Float32s, others: Iterable[str]) -> list[str]:
        """Likely codes that the text does not name, and that say less than one that it does."""
        firm = [code for code, found in case.named.items() if found.whole and found.is_documented]
        if not firm or not len(row):
            return []
        likeliest = np.argpartition(row, -min(_LIKELIEST, len(row)))[-_LIKELIEST:]
        guesses = {*(case.view.shown[column] for column in likeliest.tolist()), *others} - case.named.keys()
        return [code for code in guesses if code and is_needless(code, firm, self.text.tree)]


@kernel
def _calibrate(scores: Float32s, slope: float, upper_slope: float, knee: float, at_knee: float) -> None:
    for visit in range(len(scores)):
        row = scores[visit]
        for n in range(len(row)):
            above = row[n] - knee
            row[n] = at_knee + above * (upper_slope if above > 0 else slope)


def _add_named(row: Float32s, case: Case) -> dict[str, float]:
    """With no ranker, the text and the other items are two witnesses, and their odds add."""
    others = {}
    for code, found in case.named.items():
        if (column := case.view.column.get(code)) is None:
            others[code] = found.log_odds
        else:
            row[column] = np.logaddexp(row[column], found.log_odds)
    return others


def _overrule(row: Float32s, candidates: Candidates, log_odds: Any) -> dict[str, float]:
    known = candidates.columns >= 0
    # The other codes keep their order, below the better half of the candidates.
    rest = np.ones(len(row), bool)
    rest[candidates.columns[known]] = False
    if rest.any() and known.any():
        row -= max(row[rest].max() - np.float32(np.median(log_odds[known])), 0)
    row[candidates.columns[known]] = log_odds[known]
    listed = zip(candidates.codes, log_odds.tolist(), known.tolist(), strict=True)
    return {code: value for code, value, has_column in listed if not has_column}
