"""What a study may put in a score or a decision comes back as it was."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealroom._base.encoding import exact_json, json_bytes
from sealroom.author import Conclusion, Criterion
from sealroom.study.values import UnstorableError, dump_value, load_value

PLAIN = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text()
WORDS = st.text().filter(lambda key: not key.startswith("$"))


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(nested(PLAIN | FLOATS.filter(lambda number: not number.is_integer()), WORDS))
def test_plain_json_is_stored_as_itself(value):
    assert dump_value(value, "it") == exact_json(value) == json_bytes(value)


@given(st.lists(FLOATS | st.integers() | st.integers(-(2**80), 2**80).map(float)))
def test_a_number_keeps_its_type(numbers):
    assert repr(load_value(dump_value(numbers, "it"))) == repr(numbers)


@given(
    nested(
        PLAIN | st.integers() | st.sampled_from([math.inf, -math.inf, 0.1]),
        WORDS | st.integers() | st.tuples(WORDS, st.integers()),
    )
)
def test_a_value_comes_back(value):
    assert load_value(dump_value(value, "it")) == value


def test_scalars_arrays_and_tuples_become_plain():
    value = {np.int64(1): (np.float32(0.75), np.bool_(True)), "a": np.eye(2, dtype=np.int8), "f": Fraction(1, 4)}
    assert load_value(dump_value(value, "it")) == {1: [0.75, True], "a": [[1, 0], [0, 1]], "f": 0.25}
    assert math.isnan(load_value(dump_value(np.float64("nan"), "it")))


def test_what_cannot_be_stored_is_named_by_its_key():
    with pytest.raises(UnstorableError, match=r"report\['folds'\]\[1\] is a set"):
        dump_value({"folds": [1, {2}]}, "report")
    endless = []
    endless.append(endless)
    with pytest.raises(UnstorableError, match="contains itself"):
        dump_value(endless, "report")


@pytest.mark.parametrize("comparison", [">=", ">", "<=", "<", "=="])
def test_a_criterion_on_nan_fails(comparison):
    criterion = Criterion.of("loss", np.float32("nan"), comparison, 0.5)
    assert not criterion.passed
    assert math.isnan(Criterion.model_validate_json(json_bytes(criterion)).value)


@given(st.fractions() | st.floats(), st.sampled_from([">=", ">", "<=", "<", "=="]), st.floats(), st.booleans())
def test_a_computed_criterion_never_contradicts_itself(value, comparison, threshold, tie):
    criterion = Criterion.of("x", value, comparison, float(value) if tie else threshold)
    stored = Conclusion.model_validate_json(json_bytes(Conclusion(verdict="X", explanation="", criteria=[criterion])))
    assert not list(stored.contradictions())


@pytest.mark.parametrize(
    ("verdict", "kind", "positive", "contradicts"),
    [
        ("GO", "hypothesis", None, True),
        ("go", "validity", None, True),
        ("GO", "descriptive", None, False),
        ("NO_GO", "hypothesis", None, False),
        ("IT_WORKS", "hypothesis", True, True),
    ],
)
def test_a_positive_verdict_needs_every_criterion_that_it_rests_on(verdict, kind, positive, contradicts):
    criteria = [Criterion.of("x", 1, ">", 2, kind=kind)]
    conclusion = Conclusion(verdict=verdict, explanation="", criteria=criteria, positive=positive)
    assert bool(list(conclusion.contradictions())) == contradicts
