import itertools

import numpy as np
import pytest
import segeval
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from core.notes.evaluation import Marked, mark, score
from core.notes.labelled import LabelledNote, Passage
from core.notes.labels import Label
from core.notes.metrics import window_errors
from core.notes.segmenter import Segment

A, B = Label("A", "A"), Label("B", "B")
RUNS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 9)), min_size=1, max_size=8).map(
    lambda runs: [label for label, length in runs for _ in range(length)]
)


def masses(labels):
    return tuple(len(list(run)) for _, run in itertools.groupby(labels))


@given(RUNS, RUNS)
def test_pk_and_windowdiff_equal_segeval(gold, predicted):
    predicted = np.resize(predicted, len(gold))
    ours = window_errors(np.array(gold), predicted)
    assume(ours is not None)
    theirs = [float(metric(masses(predicted), masses(gold))) for metric in (segeval.pk, segeval.window_diff)]
    assert list(ours) == pytest.approx(theirs)


@given(RUNS, RUNS)
def test_accuracy_and_macro_f1_equal_scikit_learn(gold, predicted):
    predicted = np.resize(predicted, len(gold))
    sides = [[Label(str(label), "") for label in side] for side in (gold, predicted)]
    figures = score([Marked(LabelledNote("", []), *sides, [])], "topic")
    assert figures["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    assert figures["macro_f1"] == pytest.approx(
        f1_score(gold, predicted, labels=sorted(set(gold)), average="macro")
    )


def test_a_note_no_longer_than_the_window_is_skipped():
    assert window_errors(np.array([0, 1]), np.array([0, 0])) is None


def test_a_sentence_goes_by_most_of_its_characters_and_unlabelled_ones_are_left_out():
    passages = [Passage(0, 0, 10, None), Passage(10, 10, 13, A), Passage(13, 13, 30, B)]
    note = LabelledNote("x" * 30, passages, sentences=[(0, 10), (10, 20), (20, 30)])
    marked = mark(note, [Segment(0, 22, *A, 0.5), Segment(22, 30, *B, 0.9)])
    assert (marked.gold, marked.predicted, marked.confidence) == ([B, B], [A, B], [0.5, 0.9])
