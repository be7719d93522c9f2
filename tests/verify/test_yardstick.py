"""The yardstick on made-up rivals: noise passes, and what an average would hide does not."""

import numpy as np
import pytest

from pytest_executorch.pte.outputs import Output
from pytest_executorch.verify.case import References
from pytest_executorch.verify.compare import Tolerance, compare_closely
from pytest_executorch.verify.criteria import Criteria
from pytest_executorch.verify.stages.damage import drowned_samples
from pytest_executorch.verify.yardstick import Yardstick
from tests.fakes.scripted import X, run_of

STEPPED = Output("output", 1.0)
SHAPE, SAMPLES, NOISE = (1, 64, 8, 8), 8, 3


def noisy(seed, shape=SHAPE):
    chance = np.random.default_rng(seed)
    return [[chance.normal(0, NOISE, shape)] for _ in range(SAMPLES)]


def excess(outputs, centre=None, rival=None):
    case = run_of(*[X] * SAMPLES).to_check(References(), Criteria(), None, [STEPPED])
    shape = outputs[0][0].shape
    centre = centre or [[np.zeros(shape)]] * SAMPLES
    rival = rival or (lambda seed: noisy(seed, shape))
    return Yardstick(case, range(SAMPLES), centre, rival).excess(0, outputs)


@pytest.mark.parametrize("shape", [SHAPE, (1, 10), (1,)])
def test_noise_like_the_rivals_passes(shape):
    assert not any(excess(noisy(seed, shape)) for seed in range(100, 120))


@pytest.mark.parametrize(
    ("samples", "part", "error", "place"),
    [
        (range(SAMPLES), ..., 2 * NOISE, "on average"),
        (range(SAMPLES), np.s_[:, 5], 2 * NOISE, "in [:, 5]"),
        ([6], ..., 2 * NOISE, "in sample 6"),
        ([0], np.s_[0, 0, 0, 0], 12 * NOISE, "in one element"),
        ([0], np.s_[0, 0, 0, 0], np.nan, "on average"),
    ],
)
def test_an_error_is_found_where_it_lies(samples, part, error, place):
    outputs = noisy(100)
    for number in samples:
        outputs[number][0][part] += error
    assert place in excess(outputs).description


def test_an_answer_may_change_only_where_a_rival_changes_it():
    def answers(*classes):
        return [[np.array(classes)]] * SAMPLES

    def rival(seed):
        return answers(7 if seed == 20 else 3, 3)

    assert excess(answers(7, 3), answers(3, 3), rival) is None
    assert excess(answers(3, 7), answers(3, 3), rival).distance == SAMPLES


@pytest.mark.parametrize(
    ("off", "qtol", "passes"), [(20, None, True), (40, None, False), (64, 1, True)]
)
def test_one_step_is_too_much_where_it_is_the_rule(off, qtol, passes):
    actual = (np.arange(64) < off).astype(float)
    (found,) = compare_closely([STEPPED], [[np.zeros(64)]], [[actual]], Tolerance(qtol))
    assert found.passed is passes


def test_a_lone_value_that_is_near_zero_now_and_then_is_not_drowned():
    floats = [np.array([value]) for value in (-3, 2, 0.01, 4, -1, 0.02, 5, 2)]
    assert drowned_samples(floats, [one.round() for one in floats], 10) == []
