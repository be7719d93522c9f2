import numpy as np
import pytest

from pytest_executorch import ConfigError
from pytest_executorch.verify.accuracy.limits import AccuracyLimits
from pytest_executorch.verify.accuracy.score import ChangedAnswer, Score
from pytest_executorch.verify.accuracy.scoring import Metric, Scoreboard


def scored(metric, labels, **forms):
    """In two chunks, the later samples first."""
    board = Scoreboard(metric if isinstance(metric, Metric) else Metric(metric))
    for rows in reversed(np.array_split(np.arange(len(labels)), 2)):
        outputs = {form: [np.asarray(values)[rows]] for form, values in forms.items()}
        board.add(rows, rows + 100, np.asarray(labels)[rows], outputs)
    return board.score()


def test_top1_and_top5():
    falling = np.tile(-np.arange(8.0), (8, 1))
    assert scored("top1", range(8), device=falling).device == 1 / 8
    assert scored("top5", range(8), device=falling[:, :, None, None]).device == 5 / 8
    assert scored("top1", [[0.0], [2.0]], device=[0, 1]).device == 1 / 2


def test_ties_go_to_the_first_class_and_nan_to_none():
    assert scored("top1", [0, 0], device=[[1.0, 1.0], [np.nan, 0]]).device == 1 / 2
    assert scored("top5", range(8), device=np.zeros((8, 8))).device == 5 / 8


def test_changed_answers_are_counted_and_the_first_kept():
    right = np.eye(50)
    score = scored("top1", range(50), float=right, quantized=right, device=right[[0] * 50])
    assert (score.float, score.device, score.changed) == (1, 1 / 50, 49)
    assert score.changed_answers == tuple(ChangedAnswer(100 + n, n, n, n, 0) for n in range(1, 21))
    assert scored("top1", range(50), device=right).changed is None


def test_a_function_gets_all_samples_in_order_and_cannot_spoil_them():
    seen = []

    def spoiling(outputs, labels):
        seen.append((outputs[0].tolist(), labels.tolist()))
        labels[:] = 0
        return 0.5

    score = scored(Metric("f()", spoiling), [0.5, 1.5, 2.5], float=[1.0, 2, 3], device=[4.0, 5, 6])
    assert seen == [([1, 2, 3], [0.5, 1.5, 2.5]), ([4, 5, 6], [0.5, 1.5, 2.5])]
    assert score.changed is None


@pytest.mark.parametrize(
    ("metric", "labels", "outputs", "cause"),
    [
        ("top1", [1, 3], np.ones((2, 3)), "sample 101 has the label 3, but .* are 0 to 2"),
        ("top1", [0, -100], np.ones((2, 3)), "the label -100"),
        ("top1", [0, 0.5], np.ones((2, 3)), "the label 0.5"),
        ("top1", [0, np.nan], np.ones((2, 3)), "the label nan"),
        ("top1", np.eye(2), np.ones((2, 2)), "one-hot"),
        ("top1", [0, 0], np.ones((2, 1)), r"output is float64\[1\]"),
        ("top1", [0, 0], np.ones((2, 3, 4)), r"output is float64\[3, 4\]"),
        ("top5", [0, 0], np.ones((2, 5)), "more than 5 classes"),
        ("top5", [0, 0], [0, 0], "more than 5 classes"),
    ],
)
def test_labels_that_cannot_match_the_outputs_are_refused(metric, labels, outputs, cause):
    with pytest.raises(ConfigError, match=cause):
        scored(metric, labels, device=outputs)


@pytest.mark.parametrize(
    ("limits", "float_score", "problem"),
    [
        ({"minimum": 0.7, "max_drop": 0.1}, 0.8, None),
        ({"minimum": 0.71}, 0.8, "is 70.00%, below minimum=0.71"),
        ({"max_drop": 0.09}, 0.8, "more than max_drop=0.09 below the float model's"),
        ({"max_drop": 0.04}, None, "below the quantized model's"),
        ({"max_drop": 0}, 0.6, None),
    ],
)
def test_the_limits(limits, float_score, problem):
    faults = AccuracyLimits("top1", **limits).judge(
        Score("top1", 100, 0.7, 0.75, float_score), None, "it"
    )
    assert faults[0].summary.endswith(problem) if problem else not faults


@pytest.mark.parametrize(
    "limits", [{"minimum": 90}, {"max_drop": 1}, {"max_drop": -0.1}, {"minimum": float("nan")}]
)
def test_a_goal_that_decides_nothing_is_refused(limits):
    with pytest.raises(ConfigError, match=next(iter(limits))):
        AccuracyLimits("top1", **limits)
