"""What a failure or a float layer advises was tried on that model, and works."""

import re
from collections import OrderedDict

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, HarnessError
from pytest_executorch.api import Observer
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.findings import findings
from pytest_executorch.report.stored.schema import Entry, Report
from tests.support import Function, randn

ADAPT = "Tried for you: with `adapt=True`, this model passes."
IMAGE = randn(1, 3, 8, 8)


def failure(harness, *given, **options):
    with pytest.raises((CheckFailed, HarnessError)) as caught:
        harness.check(*given, **options)
    return str(caught.value)


def reported(harness):
    """A view of the harness, and the report that its checks go into."""
    entry = Entry(nodeid="test", target="t", launcher="l", runtime="r", outcome="passed")
    report = Report(tests=[entry])
    observer = Observer(on_verdict=lambda verdict: add_check(report.tests[0], verdict))
    return harness.observed_by(observer), report


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_a_named_padding_is_named(advising, padding):
    x = IMAGE.to(memory_format=torch.channels_last)
    said = failure(advising, nn.Conv2d(3, 8, 3, padding=padding), (x,), float_ops="forbid")
    assert "needs a number there" in said
    assert re.findall("Tried.*", said) == [ADAPT]


@pytest.mark.parametrize("explicit_layout", [False, True])
def test_a_signal_gets_a_way_that_works_and_no_other(advising, explicit_layout):
    model = nn.Sequential(nn.Conv1d(3, 8, 3), nn.ReLU(), nn.MaxPool1d(2))
    options = {"explicit_layout": explicit_layout, "float_ops": "forbid"}
    said = failure(advising, model, (randn(1, 3, 16),), **options)
    assert ADAPT in said
    assert "explicit_layout=" not in said


def test_hardswish_on_a_contiguous_image_is_not_sent_to_float(advising):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Hardswish(), nn.Conv2d(4, 4, 1))
    said = failure(advising, model, (IMAGE,))
    assert ADAPT in said
    assert "Tried for you: given channels-last images" in said
    assert 'flow="portable"' not in said


def test_a_dwarfing_channel_is_named_with_the_modules_to_keep(advising):
    torch.manual_seed(0)
    layers = {"first": nn.Conv2d(3, 8, 1), "wide": nn.Conv2d(8, 8, 1), "narrow": nn.Conv2d(8, 4, 1)}
    model = nn.Sequential(OrderedDict(layers)).requires_grad_(False)
    model.wide.weight[2] *= 2000
    model.narrow.weight[:, 2] /= 2000
    model.narrow.bias.zero_()
    harness, report = reported(advising)
    said = failure(harness, model, (IMAGE.to(memory_format=torch.channels_last),))
    assert re.search(r"module 'wide', .* dB: channel 2 of its result is [\d,]+ times the", said)
    assert "Calibrate" not in said
    assert "with `keep_float=['wide', 'narrow']`, this model passes." in said
    assert report.tests[0].checks[0].sensitivity[0].module in ("wide", "narrow")


@pytest.mark.parametrize("is_signal", [True, False])
def test_unread_weights_are_counted_or_left_out(corstone, is_signal):
    model, x = nn.Conv1d(16, 64, 5), randn(1, 16, 8)
    if not is_signal:
        model = nn.Sequential(nn.Conv2d(8, 32, 3), nn.BatchNorm2d(32))
        x = randn(1, 8, 4, 4).to(memory_format=torch.channels_last)
    weights = next(model.parameters()).numel()
    harness, report = reported(corstone)
    written = harness.check(model, (x,), explicit_layout=is_signal).metrics
    (line,) = dict(findings(report))["Constants that nothing reads"]
    assert f"{written.unread_bytes:,} of {written.pte_bytes:,} bytes" in line
    adapted = harness.check(model, (x,), adapt=True).metrics
    assert adapted.unread_bytes == 0
    assert adapted.pte_bytes <= written.pte_bytes - weights
    assert "nothing reads are left out" in dict(findings(report))["Rewritten by adapt=True"][0]


def test_only_the_float_layers_that_adapt_mends_say_so(advising, corstone):
    model = nn.Sequential(nn.Linear(8, 8), nn.ELU(), Function(lambda x: x.cumsum(1)))
    reasons = {one.operator: one.reason for one in advising.check(model, (randn(4, 8),)).float_ops}
    assert reasons["aten::elu.out"].endswith("Tried for you: with `adapt=True`, it is int8")
    assert "adapt" not in reasons["aten::cumsum.out"]
    assert "adapt" not in failure(advising, model, (randn(4, 8),), float_ops="forbid")
    assert "adapt" not in str(corstone.check(model, (randn(4, 8),)).float_ops)
