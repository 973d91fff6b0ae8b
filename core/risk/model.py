"""A saved risk model, ready to score. It is the claims step's `RiskScorer`."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from core.contracts.errors import UserError
from core.contracts.scores import CLEAR_RATIO
from core.engine.model_files import ModelFiles
from core.history.histories import Histories
from core.history.scorers import SCORED, Memos, RiskScores
from core.ml.card import ModelCard
from core.ml.drift import histograms
from core.ml.parallel import blocks
from core.risk import drift
from core.risk.encoder import Encoder
from core.risk.explanation import explain
from core.risk.memos import describe_memo, update_memos
from core.risk.predictor import Predictor
from core.risk.reasons import Reasons
from core.risk.rows import Rows
from core.risk.scoring import BLOCK_ROWS, risks_of
from core.risk.status import Scope, statuses
from core.risk.targets import Target
from core.risk.weekly import REPLAYED

FORMAT: Final = 2
"""Format 1 reads diagnoses alone, over a window, and takes any claim for a diagnosis."""


class RiskModel:
    """A row's result depends on that row alone, to the last bit."""

    def __init__(self, files: ModelFiles) -> None:
        if files.format != 1:
            files.require_format(FORMAT)
        self.version = files.version
        self.simulated = ModelCard.of(files).simulated
        stored = files.json("model.json")
        per_target = stored["targets"]
        self.encoder = encoder = Encoder(
            groups=dict(stored["groups"]),
            targets=[Target(**{"count_tests": True} | each["definition"]) for each in per_target],
            **stored["encoder"],
        )
        if stored["features"] != [name for name, _ in encoder.descriptions]:
            raise UserError(f"model {self.version} has other features than this release: train it again")
        self.targets = [target.name for target in encoder.targets]
        self.horizon_days = [target.horizon_days for target in encoder.targets]
        self.predictors = [
            Predictor.from_json(
                each["predictor"], files.files[f"trees-{name}.txt"].decode(), encoder.whole_history
            )
            for name, each in zip(self.targets, per_target, strict=True)
        ]
        self.scope = Scope(
            encoder.lookback_weeks,
            encoder.min_history_weeks,
            encoder.systems,
            np.array([each["sexes"] for each in per_target], np.bool_),
            np.array([each["ages"] for each in per_target], np.float64),
            np.array([each["unknown_age"] for each in per_target], np.bool_),
        )
        self.thresholds: list[float] = [each["threshold"] for each in per_target]
        self.clear_thresholds = [CLEAR_RATIO * threshold for threshold in self.thresholds]
        self.expected_ppvs: list[float | None] = [each.get("expected_ppv") for each in per_target]
        self.lookback_days = 7 * encoder.lookback_weeks
        self._edges = np.array(stored["drift_edges"], np.float64)
        self.expected_histograms = dict(
            zip(drift.histogram_names(encoder), stored["drift_shares"], strict=True)
        )

    def advance(
        self,
        memos: Memos,
        histories: Histories,
        rows: NDArray[np.int64],
        since_day: NDArray[np.int32],
        before_day: NDArray[np.int32],
    ) -> Memos:
        automata = [predictor.automata for predictor in self.predictors]
        return update_memos(self.encoder, automata, memos, histories, rows, since_day, before_day)

    def describe(self, memo: bytes) -> dict[str, Any]:
        """The shape is described at `describe_memo`."""
        return describe_memo(self.encoder, [predictor.automata for predictor in self.predictors], memo)

    def score(self, histories: Histories, as_of: NDArray[np.int32], memos: Memos | None = None) -> RiskScores:
        return self.score_rows(histories, np.arange(len(as_of)), as_of, memos)

    def score_rows(
        self,
        histories: Histories,
        patients: NDArray[np.int64],
        as_of: NDArray[np.int32],
        memos: Memos | None = None,
    ) -> RiskScores:
        """As `score`, for patients at any moments: claims served or received later do not count."""
        encoder, predictors = self.encoder, dict(enumerate(self.predictors))
        index, rules = encoder.index(memos, len(as_of)), encoder.rules
        outcome_day, earlier_events = encoder.outcomes(histories, patients, as_of, index)
        status, cause = statuses(
            histories, patients, as_of, outcome_day, self.scope, rules.recurs, rules.readmission
        )
        wanted = status == SCORED
        scored = wanted.any(1).nonzero()[0]
        risk, watched = np.full(status.shape, np.nan), [np.empty((0, len(self._edges)))]
        codes, replays = np.zeros(2, np.int64), 0
        for start in range(0, len(scored), BLOCK_ROWS):
            block = scored[start : start + BLOCK_ROWS]
            encoded = encoder.encode(histories, Rows.whole(patients[block], as_of[block]), index.take(block))
            risk[block] = risks = risks_of(encoded, predictors, wanted[block])
            watched.append(drift.watched(encoder, encoded, risks))
            codes += drift.is_watched(encoded) @ encoded.code_counts
            replays += int(np.count_nonzero(encoded.weekly.resume_at == REPLAYED))
        counts = dict(zip(("codes", "unknown_codes"), codes.tolist(), strict=True))
        if replays:
            counts["cache_replays"] = replays
        bins = dict(
            zip(
                self.expected_histograms, histograms(np.concatenate(watched), self._edges, False), strict=True
            )
        )
        earlier = earlier_events if rules.recurs else None
        return RiskScores(status, risk, counts, bins, cause, outcome_day, earlier)

    def risks_for(self, target: int, histories: Histories, rows: Rows) -> NDArray[np.float64]:
        """One target's risks, for rows that it is known to score."""
        risks, predictors = np.empty(len(rows.patient)), {target: self.predictors[target]}
        for block in blocks(len(risks), 4 * BLOCK_ROWS):
            encoded = self.encoder.encode(histories, rows.take(block))
            risks[block] = risks_of(encoded, predictors, np.ones((len(encoded.sex), 1), np.bool_))[:, 0]
        return risks

    def reasons(
        self,
        histories: Histories,
        as_of: NDArray[np.int32],
        memos: Memos | None,
        rows: Sequence[int],
        target: int,
    ) -> list[list[str]]:
        index = self.encoder.index(memos, len(as_of))
        return Reasons(self.encoder, target, self.predictors[target], histories, index).of(
            rows, as_of[rows].tolist()
        )

    def explain(self, history: Histories, as_of: int) -> dict[str, Any]:
        """The shape is described at `core.risk.explanation.explain`."""
        status = self.score(history, np.array([as_of], np.int32)).status[0]
        scored = {target: each for target, each in enumerate(self.predictors) if status[target] == SCORED}
        return explain(self.encoder, scored, history, as_of)
