"""Outputs beyond one step: a right network passes, and a planted fault is named."""

from random import Random

import pytest
from torch import nn

from benchmarks.planted.subject import KINDS, Subject
from models.building import Formula
from pytest_executorch import CannotRun, CheckFailed, EthosUFlow
from tests.end_to_end.shipping import convnet, deep_network, image


def test_rounding_that_adds_up(corstone):
    result = corstone.check(*deep_network())
    assert result.metrics.error_steps > 1
    assert "Judged alone, and right: 13 lowered operators and 14 instructions" in result.drift


def test_inside_a_delegate_only_the_drift_is_judged(corstone):
    with pytest.raises(
        CannotRun, match="Only the drift was judged for the inside of EthosUBackend"
    ):
        corstone.check(*deep_network(), flow="ethos-u", perturb=12)


def test_a_delegate_that_drifts_further_than_rounding_could(corstone):
    class Halving(EthosUFlow):
        def host_graph(self, exported, target, options):
            graph = super().host_graph(exported, target, options)
            return lambda x: graph(x / 2)

    with pytest.raises(CheckFailed, match="further from the float model") as failure:
        corstone.check(convnet(), image(), flow=Halving())
    assert failure.value.stage == "lower"


def test_a_softmax_that_drifts_after_a_deep_network(corstone):
    network, inputs = deep_network()
    model = nn.Sequential(network[:11], Formula(lambda x: x.contiguous().softmax(-1)))
    assert corstone.check(model, (inputs[0] * 4,)).metrics.error_steps > 1


@pytest.fixture(scope="module")
def yolo_block(cache_dir):
    subject = Subject("yolo_block", cache_dir, samples=2)
    subject.prepare()
    return subject


# Each fault in a kernel takes a runner of its own.
IN_KERNELS = [one for one in KINDS if one[1] == "device"]
REPEATS = [one for one in IN_KERNELS if (one[0], "lower") in KINDS][2:]


@pytest.mark.parametrize(
    ("kind", "stage"),
    [pytest.param(*one, marks=[pytest.mark.thorough] * (one in REPEATS)) for one in KINDS],
)
def test_a_planted_fault_is_named_at_its_stage_and_layer(yolo_block, kind, stage):
    outcome = yolo_block.plant(kind, stage, Random(kind))
    assert (outcome.caught_at, outcome.names_layer) == (stage, True), outcome
