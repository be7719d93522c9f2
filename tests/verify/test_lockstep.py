"""The rule for one operator."""

import numpy as np
import pytest

from pytest_executorch.fault import Kind, Site
from pytest_executorch.verify.compare import Tolerance
from pytest_executorch.verify.lockstep import Lockstep

EXACT = np.random.default_rng(0).uniform(-100, 100, 2000)


def judged(*pairs, may_round=True):
    lockstep = Lockstep(None, "Wrong", Tolerance(), is_quantized=True)
    for pair in pairs:
        wanted, actual = (one.astype(np.int8) for one in pair)
        assert lockstep.show("layer", Site(operator="conv"), wanted, actual, may_round) is wanted
    return lockstep.fault


def is_right(wanted, actual):
    return judged((wanted, actual)) is None


@pytest.mark.parametrize("wrong", [np.floor, np.ceil, np.trunc, lambda x: np.rint(x) + 1])
def test_rounding_to_one_side_is_a_fault(wrong):
    assert not is_right(np.rint(EXACT), wrong(EXACT))


def test_another_rule_for_ties_is_no_fault():
    means_of_two = np.rint(EXACT * 2) / 2
    assert is_right(np.rint(means_of_two), np.floor(means_of_two + 0.5))


def test_a_flat_area_that_repeats_one_rounding_is_no_fault():
    wanted = np.concatenate([np.rint(EXACT[:200]), np.full(5000, 3)])
    assert is_right(wanted, np.concatenate([wanted[:200], np.full(5000, 4)]))


def test_one_element_that_is_two_codes_off_is_a_fault():
    actual = np.rint(EXACT)
    actual[7] += 2
    assert not is_right(np.rint(EXACT), actual)


def test_an_operator_that_does_not_round_matches_exactly():
    codes = np.arange(8, dtype=np.int8)
    assert judged((codes, codes + 1), may_round=False).kind is Kind.WRONG_RESULT


def test_a_bias_in_small_results_shows_over_the_samples():
    rows = [(np.rint(row), np.floor(row)) for row in EXACT.reshape(-1, 4)]
    assert judged(rows[0]) is None
    fault = judged(*rows)
    assert (fault.kind, fault.summary) == (Kind.BIASED, "Wrong: conv")
    assert "too low on average" in str(fault)
