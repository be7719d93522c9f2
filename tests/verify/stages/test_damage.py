"""The quantize stage's rules, on arrays."""

import numpy as np
import pytest

from pytest_executorch.verify.stages.damage import collapsed_slice, compare_answers, damaged_scores


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def int8(values):
    step = (max(values.max(), 0) - min(values.min(), 0)) / 255
    return (values / step).round() * step


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


def beside_pixels(small, axis):
    shape = [4 if dim == axis else size for dim, size in enumerate(small.shape)]
    return np.concatenate([320 + 80 * normal(*shape), small], axis)


SCORES = normal(64, 10)
ONE_DARK_CHANNEL = normal(1, 8, 6, 6) - 4 * (np.arange(8) == 3)[:, None, None]
ONE_DARK_CHANNEL[0, 3, 0, 0] = 1e-3


@pytest.mark.parametrize(
    ("values", "index"),
    [
        (beside_pixels(softmax(normal(1, 6)), 1), "[:, 4:10]"),
        (beside_pixels(0.1 * normal(1, 1, 50), 1), "[:, 4]"),
        (beside_pixels(softmax(normal(3, 20)), 0), "[4:7]"),
    ],
)
def test_a_slice_that_is_lost(values, index):
    assert collapsed_slice([values], [int8(values)]).index == index


@pytest.mark.parametrize(
    "values",
    [
        np.maximum(ONE_DARK_CHANNEL, 0),
        np.where(ONE_DARK_CHANNEL > 0, 1, 1e-3) * ONE_DARK_CHANNEL,
        softmax(SCORES - 12 * (np.arange(10) > 4)),
        np.log(softmax(SCORES + 12 * (np.arange(10) == 4))),
        np.exp(np.linspace(-8, 8, 100)),
        SCORES * (np.arange(10) != 2) + 1e-9,
    ],
    ids=["relu", "leaky relu", "softmax", "log softmax", "smooth tail", "pruned channel"],
)
def test_small_values_that_are_no_collapse(values):
    assert collapsed_slice([values], [int8(values)]) is None


@pytest.mark.parametrize(
    "decide",
    [
        lambda scores: scores.argmax(-1),
        lambda scores: scores > 1.8,
        lambda scores: scores.argsort(-1)[:, -2:],
        lambda scores: (scores * 1000).astype(np.int32),
    ],
    ids=["classes", "sparse mask", "top 2", "amounts"],
)
def test_answers_are_lost_with_their_scores_and_not_by_rounding(decide):
    assert not compare_answers([decide(SCORES)], [decide(int8(SCORES))]).are_lost
    for ruined in (0 * SCORES, normal(64, 10, seed=1)):
        assert compare_answers([decide(SCORES)], [decide(ruined)]).are_lost


def test_a_long_ranking_that_rounding_reorders_is_not_lost():
    scores = normal(1, 2000)
    answers = compare_answers([scores.argsort()], [int8(scores).argsort(kind="stable")])
    assert (answers.changed > 1500, answers.are_lost) == (True, False)


def test_an_offset_hides_no_damage_to_scores():
    scores = SCORES + 2000
    answers = compare_answers([scores.argmax(-1)], [int8(scores).argmax(-1)])
    assert damaged_scores(answers, [scores], [int8(scores)], floor=10) < 3
