"""A pass of the user's must keep the model's function, unless it is marked."""

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, CompileError, changes_function
from tests.support import Function, randn

aten = torch.ops.aten
X = (randn(4, 8),)


def replacing(old, new):
    def replace(graph):
        for node in graph.graph.find_nodes(op="call_function", target=old):
            node.target = new

    return replace


def inflate_weights(graph):
    for parameter in graph.parameters():
        parameter.data *= 1.02


def harmless(graph):
    graph.graph.eliminate_dead_code()


@pytest.mark.parametrize("flow", ["cortex-m", "portable"])
def test_the_pass_that_changes_the_outputs_is_named(corstone, flow):
    passes = [harmless, inflate_weights, harmless]
    with pytest.raises(CheckFailed, match=r"inflate_weights, before_quantize\[1\]") as caught:
        corstone.check(nn.Linear(8, 8), X, flow=flow, before_quantize=passes, min_sqnr_db=None)
    assert caught.value.stage == "quantize"
    assert "changes_function(inflate_weights)" in str(caught.value)


def test_a_pass_is_tried_on_every_sample(corstone):
    drop_relu = replacing(aten.relu.default, aten.abs.default)
    with pytest.raises(CheckFailed, match="computes for sample 1: replace"):
        corstone.check(
            nn.ReLU(), (X[0].abs(),), flow="portable", samples=[X], before_quantize=drop_relu
        )


def test_a_marked_pass_gives_the_reference_and_excuses_no_other(corstone):
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
    to_relu = changes_function(replacing(aten.tanh.default, aten.relu.default))
    result = corstone.check(model, X, flow="portable", before_quantize=[to_relu, harmless])
    torch.testing.assert_close(result.outputs, model[0](*X).relu())
    for passes in ([inflate_weights, to_relu], [to_relu, inflate_weights]):
        with pytest.raises(CheckFailed, match="inflate_weights"):
            corstone.check(model, X, flow="portable", before_quantize=passes)


def test_float_arithmetic_in_another_order_is_no_change(corstone):
    def multiply_instead(graph):
        (node,) = graph.graph.find_nodes(op="call_function", target=aten.div.Tensor)
        node.target, node.args = aten.mul.Tensor, (node.args[0], 1 / node.args[1])

    model = Function(lambda x: x / 3)
    result = corstone.check(model, X, flow="portable", before_quantize=multiply_instead)
    assert not torch.equal(result.outputs, model(*X))


def test_a_pass_that_raises_is_named(corstone):
    def broken(graph):
        raise KeyError("weight")

    with pytest.raises(CompileError, match="step 'before_quantize', in the pass broken"):
        corstone.check(nn.ReLU(), X, before_quantize=[harmless, broken])
