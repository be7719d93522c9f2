import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_executorch.frontend.inputs.randomness import perturbations
from pytest_executorch.verify.compare import (
    Output,
    Tolerance,
    compare,
    compare_samples,
    map_channels,
    sqnr_db,
)

NAN, INF = math.nan, math.inf


def compared(expected, actual, step=None, **tolerance):
    tensors = (torch.as_tensor(values).numpy() for values in (expected, actual))
    return compare(Output("output", step), 0, *tensors, Tolerance(**tolerance))


@given(st.floats(1e-6, 1e4), st.integers(-255, 252), st.integers(0, 3), st.integers(0, 2))
def test_whole_steps_are_counted_exactly_at_any_scale(step, code, apart, qtol):
    expected, actual = (torch.tensor([float(c)]) * step for c in (code, code + apart))
    comparison = compared(expected, actual, step, qtol=qtol)
    assert comparison.error == apart
    assert comparison.passed == (apart <= qtol)


def test_each_output_uses_its_own_step():
    outputs = [Output("coarse", 1.0), Output("fine", 0.01)]
    zeros, halves = [[np.zeros(2)] * 2], [[np.full(2, 0.5)] * 2]
    coarse, fine = compare_samples(outputs, zeros, halves, Tolerance())
    assert (coarse.passed, coarse.tolerance_used) == (True, 0.5)
    assert (fine.passed, fine.error) == (False, 50)


@pytest.mark.parametrize("step", [None, 0.5])
@pytest.mark.parametrize(
    ("expected", "actual", "passes"),
    [
        (NAN, NAN, True),
        (NAN, 0.0, False),
        (0.0, NAN, False),
        (INF, INF, True),
        (INF, -INF, False),
        (INF, 3e38, False),
        (3e38, INF, False),
        (0.0, -0.0, True),
    ],
)
def test_special_values_match_only_themselves(expected, actual, passes, step):
    assert compared([expected], [actual], step).passed == passes


def test_floats_use_atol_plus_rtol():
    assert compared([100.0], [100.01]).passed
    assert not compared([100.0], [100.011]).passed
    assert not compared([0.0], [0.00011]).passed


def test_integers_and_bools_match_exactly_whatever_the_tolerance():
    assert not compared([2**62], [2**62 + 1], atol=10, qtol=10).passed
    assert not compared([True], [False], atol=10).passed
    assert compared([2**62], [2**62]).passed


def test_shapes_and_dtypes_are_never_converted():
    assert compared([1.0, 1.0], [1.0]).problem == "it is float32[1], not float32[2]"
    assert compared([1.0], [1]).problem == "it is int64[1], not float32[1]"
    assert not compare_samples([Output("o", None)], [[1]], [[]], Tolerance())[0].passed


def test_the_worst_elements_come_first():
    comparison = compared(torch.zeros(2, 3), [[0.0, 2, 0], [1, 0, 9]], step=1.0)
    assert comparison.off == 2
    assert [(element.index, element.error) for element in comparison.worst] == [
        ((1, 2), 9),
        ((0, 1), 2),
    ]
    assert comparison.error_map == [[0, 2, 0], [1, 0, 9]]


@pytest.mark.parametrize("shape", [(1, 3, 50, 4), (2, 7, 9, 4), (1, 100, 3, 4), (1, 5, 4)])
def test_no_row_of_an_error_map_holds_parts_of_two_channels(shape):
    starts = [*map_channels(shape), shape[0] * shape[1]]
    for channel in range(starts[-1]):
        actual = torch.zeros(shape)
        actual.flatten(0, 1)[channel] = 9
        error_map = compared(torch.zeros(shape), actual, step=1.0).error_map
        first = max(start for start in starts if start <= channel)
        assert [row[0] > 1 for row in error_map] == [start == first for start in starts[:-1]]
        assert len(error_map) <= 32


def test_sqnr():
    ones = [np.ones(4)]
    assert sqnr_db(ones, [np.full(4, 1.1)]) == pytest.approx(20, abs=1e-4)
    assert sqnr_db(ones, ones) == INF
    assert sqnr_db(ones, [np.full(4, NAN)]) == -INF
    assert sqnr_db([np.array([1])], [np.array([2])]) is None


def test_perturbations_are_seeded_and_stay_valid():
    example = [torch.linspace(1, 2, 8), torch.tensor([3, 1, 4]), 2.5]
    varied = list(perturbations(example, 3, seed=1))
    torch.testing.assert_close(varied, list(perturbations(example, 3, seed=1)))
    assert not torch.equal(varied[1][0], list(perturbations(example, 3, seed=2))[1][0])
    for floats, ids, scalar in varied:
        assert not torch.equal(floats, example[0])
        assert 1 <= floats.min() <= floats.max() <= 2
        assert (sorted(ids.tolist()), scalar) == ([1, 3, 4], 2.5)
