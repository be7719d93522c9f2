"""The rule for one operator."""

import numpy as np
import pytest

from pytest_executorch.verify.compare import Tolerance
from pytest_executorch.verify.lockstep import OperatorJudge

EXACT = np.random.default_rng(0).uniform(-100, 100, 2000)


def is_right(wanted, actual):
    judge, codes = OperatorJudge(Tolerance(), True), [a.astype(np.int8) for a in (wanted, actual)]
    return judge.compare(*codes, may_round=True).passed and not judge.bias("layer", *codes)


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
    assert not OperatorJudge(Tolerance(), True).compare(codes, codes + 1, may_round=False).passed


def test_a_bias_in_small_results_shows_over_the_samples():
    judge = OperatorJudge(Tolerance(), True)
    found = [
        judge.bias("layer", np.rint(row).astype(np.int8), np.floor(row).astype(np.int8))
        for row in EXACT.reshape(-1, 4)
    ]
    assert found[0] is None
    assert "too low on average" in found[-1].problem
