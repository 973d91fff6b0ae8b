"""A coding model's parts, and how they are stored."""

import datetime as dt
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from core.coding.facts import SOURCES
from core.coding.methods.scorers import SCORERS, TEXT_ONLY
from core.coding.scorer import Arrays, Frequencies, Scorer
from core.coding.text.names import Kind, Name, pack_names
from core.coding.text.reader import shipped_trees
from core.coding.vocabulary import EMPTY, Vocabulary
from core.engine.model_files import ModelFiles, pack_arrays, pack_json
from core.icd.catalogue import Catalogue, published
from core.icd.codes import CM, WHO
from core.ml.card import ModelCard
from core.ml.trees import Forest

FORMAT = 2
DEFAULT_OPEN_DAYS = 30
_MIN_LOCAL_CODE_VISITS = 3
_FIRST_FORMAT_SNOMED = 3


class CodingCard(ModelCard):
    """`held_out` has the figures of `Measurement`. `updates` is the version that this one was made from."""

    method: str
    system: str
    own_code_list: bool = False
    codes_cut_to: int | None = None
    sources: list[str] = Field(default=list(SOURCES))
    ignored: list[str] = Field(default=[])
    columns_not_found: list[str] = Field(default=[])
    open_days: int = DEFAULT_OPEN_DAYS
    visits: int = 0
    left_out: dict[str, int] = Field(default={})
    codes: int = 0
    features: int = 0
    learnt_from_text: bool = False
    code_releases: list[int] = Field(default=[])
    credit: str = ""
    updates: str | None = None
    held_out: dict[str, Any] = Field(default={})


@dataclass(frozen=True)
class Setup:
    """`cut` is the length to which the records shorten codes. The days span the dated training visits."""

    method: str
    ignored: list[str]
    sources: list[str]
    cut: int | None
    first_day: int
    last_day: int
    open_days: int = DEFAULT_OPEN_DAYS

    def nearest_known_day(self, day: dt.date | None) -> dt.date | None:
        """A later or undated visit is judged as the newest training visits were."""
        if not self.last_day:
            return None
        return dt.date.fromordinal(
            min(max(day.toordinal() if day else self.last_day, self.first_day), self.last_day)
        )


@dataclass(frozen=True, eq=False)
class Ranker:
    """LightGBM's trees, and a sample of the rows that they learnt from, which an update learns again.

    The rows are numbers about candidates: they hold no text, code or identity.
    """

    trees: str
    rows: NDArray[np.float32]

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.trees)


@dataclass(frozen=True)
class Head:
    """What was fitted on visits that the scorer had not seen.

    Scores become log odds along a line of `slope` through `at_knee`, and of `upper_slope` above the `knee`.
    A code is doubtful if its support is under `doubt_below`.
    """

    slope: float = 1.0
    upper_slope: float = 1.0
    knee: float = 0.0
    at_knee: float = 0.0
    support_weights: tuple[float, ...] = ()
    doubt_below: float = 0.0
    ranker: Ranker | None = None


@dataclass(frozen=True)
class CodingModel:
    """`match_trees` weigh what a text names. `names` are packed, and add to those that ship."""

    setup: Setup
    vocabulary: Vocabulary
    catalogue: Catalogue
    scorer: Scorer
    match_trees: bytes = field(default_factory=shipped_trees)
    names: bytes | None = None
    head: Head = Head()

    @classmethod
    def untrained(cls, match_trees: bytes) -> "CodingModel":
        """It knows no visit, so it codes from text alone."""
        setup = Setup(TEXT_ONLY, [], list(SOURCES), None, 0, 0)
        return cls(setup, EMPTY, published(CM), Frequencies({"shares": EMPTY.shares}), match_trees)

    @cached_property
    def code_set(self) -> Catalogue:
        """With the national codes that the training visits use."""
        if self.catalogue.system != WHO or self.catalogue.own:
            return self.catalogue
        counted = zip(self.vocabulary.codes, self.vocabulary.counts, strict=True)
        return self.catalogue.with_local_codes(code for code, n in counted if n >= _MIN_LOCAL_CODE_VISITS)

    def to_files(self, card: CodingCard) -> ModelFiles:
        head = vars(self.head).copy()
        files = {
            "setup.json": pack_json(asdict(self.setup)),
            "vocabulary.json": pack_json(asdict(self.vocabulary)),
            "catalogue.json": pack_json(self.catalogue.to_json()),
            "scorer.npz": pack_arrays(self.scorer.arrays),
            "match-trees.txt.xz": self.match_trees,
        }
        if ranker := head.pop("ranker"):
            files |= {
                "ranker.txt": ranker.trees.encode(),
                "ranker-rows.npz": pack_arrays({"rows": ranker.rows}),
            }
        if self.names:
            files["names.tsv.xz"] = self.names
        releases = [release.edition for release in self.catalogue.releases]
        stated = card.model_copy(update={"code_releases": releases}).to_json()
        return ModelFiles("coding", FORMAT, stated, files | {"head.json": pack_json(head)})

    @classmethod
    def from_files(cls, stored: ModelFiles) -> "CodingModel":
        """A model of the first format gets today's text coder in place of its own."""
        if stored.format != 1:
            stored.require_format(FORMAT)
        files, setup, head = stored.files, Setup(**stored.json("setup.json")), stored.json("head.json")
        head.pop("reader", None)
        model = cls(
            setup,
            Vocabulary(**stored.json("vocabulary.json")),
            Catalogue.from_json(stored.json("catalogue.json")),
            SCORERS[setup.method](stored.arrays("scorer.npz")),
            files.get("match-trees.txt.xz") or shipped_trees(),
            _snomed_names(stored.arrays("terms.npz")) if "terms.npz" in files else files.get("names.tsv.xz"),
            Head(**head),
        )
        if "ranker.txt" not in files:
            return model
        ranker = Ranker(files["ranker.txt"].decode(), stored.arrays("ranker-rows.npz")["rows"])
        return replace(model, head=replace(model.head, ranker=ranker))


def _snomed_names(index: Arrays) -> bytes | None:
    """From the first format's index of names, which lists each stem's terms."""
    worded: dict[int, list[str]] = {}
    stems = np.repeat(index["words"], np.diff(index["posting_starts"]))
    wanted = index["term_kinds"][index["postings"]] == _FIRST_FORMAT_SNOMED
    for term, stem in zip(index["postings"][wanted].tolist(), stems[wanted].tolist(), strict=True):
        worded.setdefault(term, []).append(stem)
    codes = index["codes"][index["term_codes"]].tolist()
    names = [Name((codes[term],), " ".join(words), Kind.SNOMED) for term, words in worded.items()]
    return pack_names(names) if names else None
