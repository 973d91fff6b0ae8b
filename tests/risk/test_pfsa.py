import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.risk.genesess import genesess
from core.risk.pfsa import Pfsa, Sequences, llk

PROCESSES = [
    "binary_order2",
    "binary_parity",
    "iid",
    "last_symbol",
    "latched",
    "sparse_case",
    "sparse_control",
]
STICKY = Pfsa(np.array([[0.8, 0.05, 0.15], [0.2, 0.6, 0.2], [0.4, 0.1, 0.5]]), np.array([[0, 1, 2]] * 3))


def digits(texts):
    return Sequences.of([list(map(int, text)) for text in texts])


def reference(shared_data, name):
    return json.loads((shared_data / "pfsa" / f"{name}.json").read_text())


def by_the_definition(pfsa, sequence):
    belief, total = pfsa.stationary(), 0.0
    for symbol in sequence:
        belief = np.bincount(pfsa.next[:, symbol], belief * pfsa.emit[:, symbol], pfsa.states)
        total -= np.log2(belief.sum())
        belief /= belief.sum()
    return total / len(sequence)


def draw(pfsa, count, length, seed):
    random = np.random.default_rng(seed)
    state, columns = np.zeros(count, int), []
    for _ in range(length):
        columns.append((random.random(count)[:, None] > pfsa.emit[state].cumsum(1)).sum(1))
        state = pfsa.next[state, columns[-1]]
    return Sequences.of(list(np.array(columns).T))


@pytest.mark.parametrize("name", PROCESSES)
def test_llk_matches_the_reference_vectors(shared_data, name):
    stated = reference(shared_data, name)
    found = llk(Pfsa.from_json(stated["true_pfsa"]), digits(stated["test"]))
    assert found == pytest.approx(stated["llk_true_pfsa"]["exact"], abs=1e-9)
    tolerance = [3e-5 if len(text) >= 52 else 3e-3 for text in stated["test"]]
    assert (abs(found - stated["llk_true_pfsa"]["zedsuite"]) <= tolerance).all()


@pytest.mark.parametrize("name", PROCESSES)
def test_genesess_finds_what_the_authors_software_finds(shared_data, name):
    stated = reference(shared_data, name)
    alphabet = len(stated["true_pfsa"]["emit"][0])
    longest = digits([max(stated["test"], key=len)])
    theirs = next(each for each in stated["inferred"] if each["epsilon"] == 0.2)
    ours = genesess(digits(stated["train"]), alphabet, 0.2)
    assert ours.states == theirs["states"]
    assert llk(ours, longest)[0] <= llk(Pfsa.from_json(theirs["pfsa"]), longest)[0] + 1e-3


@given(st.integers(1, 12), st.integers(0, 1000), st.lists(st.integers(0, 2), min_size=1, max_size=60))
def test_llk_of_any_automaton_follows_the_definition(states, seed, sequence):
    random = np.random.default_rng(seed)
    pfsa = Pfsa(random.dirichlet(np.ones(3), states), random.integers(0, states, (states, 3)))
    sequence *= 1 + seed % 2 * 30  # long enough to underflow a plain product
    assert llk(pfsa, Sequences.of([sequence]))[0] == pytest.approx(by_the_definition(pfsa, sequence))


def test_an_impossible_sequence_is_infinite_and_an_empty_one_undefined():
    only_zeros = Pfsa(np.array([[1.0, 0.0]]), np.array([[0, -1]]))
    possible, impossible, empty = llk(only_zeros, Sequences.of([[0, 0], [0, 1], []]))
    assert (possible, impossible) == (0, np.inf)
    assert np.isnan(empty)


def test_a_state_that_a_long_ending_makes_unlikely_is_not_ruled_out():
    forced = Pfsa(np.array([[0.98, 0.01, 0.01], [0.01, 0.98, 0.01]]), np.array([[0, 1, 1], [1, 0, 1]]))
    assert np.isfinite(llk(forced, Sequences.of([[2] + [0] * 1_000]))).all()


def test_a_symbol_outside_the_alphabet_is_refused():
    with pytest.raises(ValueError, match="alphabet"):
        llk(STICKY, Sequences.of([[3]]))


def test_genesess_recovers_a_generator():
    found = genesess(draw(STICKY, 300, 100, seed=1), 3, 0.2)
    unseen = draw(STICKY, 50, 200, seed=2)
    assert found.states == 3
    assert llk(found, unseen).mean() == pytest.approx(llk(STICKY, unseen).mean(), abs=0.003)


@given(st.lists(st.lists(st.integers(0, 2), max_size=200), max_size=8), st.sampled_from([0.01, 0.2]))
def test_an_inferred_automaton_is_connected_and_rules_nothing_out(rows, epsilon):
    found = genesess(Sequences.of(rows * 20), 3, epsilon, max_states=10)
    assert found.states <= 10
    assert (found.stationary() > 0).all()
    assert np.isfinite(llk(found, Sequences.of([[1, 2, 0, 1, 1, 2, 2]]))).all()
