"""Models that quantization ruins although a whole output's ratio is fine, and their controls."""

import warnings

import pytest
import torch
from torch import nn

from models.known_faults import CASES
from pytest_executorch import CannotRun, CheckFailed, PortableFlow, WeakCheckWarning
from tests.support import Function, randn

pytestmark = pytest.mark.filterwarnings("error::pytest_executorch.WeakCheckWarning")


@pytest.fixture(autouse=True)
def same_weights():
    torch.manual_seed(0)


def failure(harness, *arguments, **options):
    with pytest.raises(CheckFailed) as caught:
        harness.check(*arguments, **options)
    assert caught.value.stage == "quantize", caught.value
    return str(caught.value)


def classifier(classes=10):
    return nn.Sequential(nn.Linear(16, classes), Function(lambda scores: scores.argmax(-1)))


@pytest.mark.parametrize("rows", [1, 200])
def test_a_classifier_that_an_outlier_in_the_calibration_ruins(corstone, rows):
    warnings.filterwarnings("ignore", "the reference for output is constant")
    x = randn(rows, 16)
    calibration = [(x,), (x.index_fill(1, torch.tensor(3), 3000),)]
    message = failure(corstone, classifier(), (x,), calibration=calibration)
    assert f"of the {rows} elements of output change, and the scores that decide them" in message


def test_answers_that_change_beyond_the_calibrated_example_only_warn(corstone):
    x = randn(64, 16)
    with pytest.warns(WeakCheckWarning) as caught:
        corstone.check(classifier(), (x,), samples=[(x * 30,)])
    assert any("of the 64 elements of output change" in str(one.message) for one in caught)


def test_near_ties_may_fall_either_way(corstone):
    model, x = classifier(4), randn(64, 16)
    for parameter in model.parameters():
        parameter.data[2:] = parameter.data[:2] * (1 + 1e-4)
    assert (corstone.check(model, (x,)).outputs != model(x)).sum() > 16


class Delay(nn.Module):
    """A filter over the last frames. The state is its own, or else its caller's."""

    def __init__(self):
        super().__init__()
        self.filter = nn.Linear(34, 4)
        self.history = nn.Buffer(torch.zeros(1, 2))

    def forward(self, x, history=None):
        window = torch.cat([self.history if history is None else history, x], dim=1)
        if history is not None:
            return self.filter(window), window[:, -2:]
        self.history.copy_(window[:, -2:])
        return self.filter(window)


def test_state_that_becomes_a_constant_and_its_remedies(corstone):
    x = randn(1, 32)
    message = failure(corstone, Delay(), (x,))
    assert "writes to the buffer 'history', the next no longer reads" in message
    corstone.check(Delay(), (x, randn(1, 2, seed=1)))
    corstone.check(Delay(), (x,), samples=[(-x,)], flow="portable")


def test_probabilities_that_share_an_output_with_pixels(corstone):
    def apart(raw):
        return raw[:, :4].sigmoid() * 640, raw[:, 4:].sigmoid()

    with pytest.raises(WeakCheckWarning, match=r"leaves nothing of output\[:, 4:10\]"):
        corstone.check(Function(lambda raw: torch.cat(apart(raw), dim=1)), (randn(8, 10),))
    assert corstone.check(Function(apart), (randn(8, 10),)).metrics.sqnr_db > 30


def test_outputs_so_small_that_zeros_would_pass(corstone):
    class Silent(PortableFlow):
        def lower(self, exported, target, options):
            silence = torch.export.export(Function(lambda x: x * 0.0), exported.example_inputs[0])
            return super().lower(silence, target, options)

    faint, inputs = Function(lambda x: x * 1e-5), (randn(16),)
    with pytest.raises(WeakCheckWarning, match=r"zeros would pass atol=0\.0001"):
        corstone.check(faint, inputs, flow=Silent())
    with pytest.raises(CheckFailed):
        corstone.check(faint, inputs, flow=Silent(), atol=1e-9)
    with pytest.raises(WeakCheckWarning, match="a constant would pass"):
        corstone.check(Function(lambda x: x * 0.01 + 1000), inputs, flow="portable")


def test_a_stage_that_is_off_is_not_said_to_have_passed(corstone):
    with pytest.raises(CannotRun, match="the audit and lower stages passed"):
        corstone.check(*CASES["control_conv_relu"](), flow="ethos-u", min_sqnr_db=None)
