"""The model gives what the TOSA reference gives, bit for bit."""

import pytest
import torch
from torch import nn

from benchmarks.npu import agreement
from benchmarks.npu.graphs import Int16Flow
from pytest_executorch import Harness
from pytest_executorch.frontend.compiler.executorch_calls import recording_tosa
from pytest_executorch.frontend.inputs.randomness import seeded
from tests.support import randn

pytestmark = pytest.mark.slow


class EveryOperation(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 20, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(20, 20, 3, padding=2, dilation=2, groups=20)
        self.wide = nn.Conv2d(20, 40, (1, 9), padding=(0, 4))
        self.up = nn.ConvTranspose2d(40, 4, 2, stride=2)

    def forward(self, x):
        x = self.first(x).relu()
        x = torch.maximum(x + self.depthwise(x), x * x) - x.abs()
        x = nn.functional.avg_pool2d(nn.functional.max_pool2d(x, 2), 3, 1, 1)
        x = nn.functional.interpolate(self.up(self.wide(x)), scale_factor=2)
        return x, x.mean((2, 3))


def graphs(model, flow, tmp_path):
    with recording_tosa(True) as recorded:
        harness = Harness("corstone-300", launcher="none", cache_dir=tmp_path)
        harness.compile(model, (randn(1, 3, 16, 20),), flow=flow)
    assert recorded
    return [one.graph for one in recorded.values()]


def test_int8_on_every_npu_in_every_memory_mode_and_with_both_roundings(tmp_path):
    with seeded(0):
        (graph,) = graphs(EveryOperation(), "ethos-u", tmp_path)
    assert list(agreement.outcomes(graph)) == [agreement.EQUAL] * len(agreement.SETUPS)
    doubled = agreement.with_double_rounding(graph)
    assert doubled != graph
    assert list(agreement.outcomes(doubled, agreement.SETUPS[2:3])) == [agreement.EQUAL]


def test_int16_with_a_table(tmp_path):
    with seeded(0):
        model = nn.Sequential(nn.Conv2d(3, 20, 3), nn.Tanh(), nn.MaxPool2d(2), nn.Conv2d(20, 4, 1))
    for graph in graphs(model, Int16Flow(), tmp_path):
        assert set(agreement.outcomes(graph, agreement.SETUPS[2::4])) == {agreement.EQUAL}
