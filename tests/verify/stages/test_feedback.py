"""A streaming model is tested with its own state."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, ConfigError
from pytest_executorch.device.session import Session
from pytest_executorch.report.findings import findings
from pytest_executorch.verify.feedback import parse_feedback
from tests.frontend.test_advice import reported
from tests.support import Function, randn


class Leaky(nn.Module):
    """Its state lasts for many calls, and so does each error in it."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x, state):
        state = state + self.layer(x)
        return state.tanh(), state


def frames(count):
    torch.manual_seed(0)
    return [
        (randn(1, 8, seed=seed), torch.full((1, 8), 99.0 * bool(seed))) for seed in range(count)
    ]


def test_the_devices_outputs_become_its_next_inputs(corstone):
    model = Function(lambda x, total: (x * 2, total + x))
    first, *others = frames(4)
    result = corstone.check(model, first, samples=others, feedback={1: 1}, flow="portable")
    torch.testing.assert_close(result.sample_outputs[-1][1], sum(x for x, _ in frames(4)))


@pytest.mark.parametrize("int8_io", [False, True])
def test_the_error_is_that_of_the_model_in_use(corstone, int8_io):
    (first, *others), model = frames(24), Leaky().requires_grad_(False)
    harness, report = reported(corstone)
    in_use = harness.check(model, first, samples=others, feedback={1: 1}, int8_io=int8_io)
    assert len(in_use.sqnr_by_call) == 24
    assert min(in_use.sqnr_by_call[:2]) > max(in_use.sqnr_by_call[-4:])
    assert "dB at last" in dict(findings(report))["SQNR over time, with the model's own state"][0]
    if not int8_io:
        given = [first]
        for x, _ in others:
            given.append((x, model(*given[-1])[1]))
        helped = corstone.check(model, first, samples=given[1:], calibration=given)
        assert helped.program.pte == in_use.program.pte
        assert helped.metrics.sqnr_db > in_use.metrics.sqnr_db + 3
        floor = helped.metrics.sqnr_db - 1
        with pytest.raises(CheckFailed, match="below min_sqnr_db"):
            corstone.check(model, first, samples=others, feedback={1: 1}, min_sqnr_db=floor)


def test_a_device_that_errs_is_given_its_own_error_back(corstone, monkeypatch):
    def one_too_many(session, samples, methods=()):
        states.append(samples[-1][1].copy())
        execution = run(session, samples, methods)
        return replace(execution, outputs=[[total + 1] for (total,) in execution.outputs])

    run, states, zero = Session.run, [], torch.zeros(4)
    monkeypatch.setattr(Session, "run", one_too_many)
    with pytest.raises(CheckFailed):
        corstone.check(
            Function(torch.add),
            (zero, zero),
            samples=[(zero, zero)] * 2,
            feedback={0: 1},
            flow="portable",
        )
    assert [state[0] for state in states[:3]] == [0, 1, 2]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([1], "must map outputs to inputs"),
        ({-1: 0}, "must map outputs to inputs"),
        ({3: 0}, "no output 3. It has 3"),
        ({0: 2}, "no input 2. It has 2"),
        ({0: 0}, r"output 0 is float32\[2\], but input 0 is float32\[1\]"),
        ({0: 1, 1: 1}, "more than one output"),
    ],
)
def test_feedback_that_cannot_be_is_refused(given, words):
    with pytest.raises(ConfigError, match=words):
        parse_feedback(given, ["float32[1]", "float32[2]"], ["float32[2]"] * 3)
