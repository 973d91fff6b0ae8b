"""Training with evidence: a trial model is measured on notes that it did not see."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from core.model_files import ModelFiles
from core.notes.evaluation import evaluate
from core.notes.labelled import LabelledNote
from core.notes.segmenter import ARRAYS, Segmenter, confidence_histogram
from core.notes.topicseg import DEFAULT_THRESHOLD
from core.notes.training import fit, labels_of

FEWEST_TO_HOLD_OUT = 25
_ONE_IN = 5


def hold_out(notes: Sequence[LabelledNote]) -> tuple[list[LabelledNote], list[LabelledNote]]:
    """Notes for a trial model, and about a fifth to measure it on; none if there are too few to spare.

    The split goes by content, so copies of a note stay together.
    """
    held = [note for note in notes if note.fingerprint % _ONE_IN == 0 and note.kind != "fragment"]
    held_ids = set(map(id, held))
    rest = [note for note in notes if id(note) not in held_ids]
    labels_left = {passage.label for note in rest for passage in note.passages if passage.label}
    return (rest, held) if len(notes) >= FEWEST_TO_HOLD_OUT and len(labels_left) > 1 else (list(notes), [])


def train(
    notes: Sequence[LabelledNote],
    method: str = "network",
    threshold: float = DEFAULT_THRESHOLD,
    progress: Callable[[str], None] = lambda status: None,
    elsewhere: Executor | None = None,
) -> ModelFiles:
    """A model of all the notes. Its card has the trial's figures, and what drift is measured against.

    With `elsewhere`, the trial model is fitted there, at the same time as the final one.
    """
    labels_of(notes)
    rest, held = hold_out(notes)
    evidence: dict[str, Any] = {
        "sources": dict(Counter(note.source for note in notes)),
        "held_out": len(held),
    }
    pending = elsewhere.submit(fit, rest, method, threshold) if elsewhere and held else None
    model = fit(notes, method, threshold, progress)
    if held:
        trial = Segmenter(pending.result() if pending else fit(rest, method, threshold, progress))
        counts = confidence_histogram(
            [found.confidence for note in held for found in trial.segments(note.text)]
        )
        evidence["validation"] = evaluate(trial, held)
        if not any(note.loose for note in held):
            evidence["expected_histograms"] = {"note_confidence": (counts / max(counts.sum(), 1)).tolist()}
    return replace(model, card={**model.card, **evidence})


def unseen(model: ModelFiles, notes: Sequence[LabelledNote]) -> list[LabelledNote]:
    """The notes that the model did not train on."""
    seen = np.isin([note.fingerprint for note in notes], model.arrays(ARRAYS)["trained_on"])
    return [note for note, is_seen in zip(notes, seen, strict=True) if not is_seen]
