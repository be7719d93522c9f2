import pytest
import torch
from torch import nn

from pytest_executorch.frontend.compiler import executorch_calls
from pytest_executorch.frontend.graph.dataflow import frozen_state, state_readers
from tests.support import randn

pytestmark = pytest.mark.slow


class Stateful(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.state = function, nn.Buffer(torch.zeros(2, 4))

    def forward(self, x):
        return self.function(self.state, x)


def read_then_write(read, write=torch.Tensor.copy_):
    def function(state, x):
        result = read(state, x)
        write(state, x)
        return result

    return function


def write_row(state, x):
    state[0] = x[0]


USES = {
    "added": (read_then_write(lambda state, x: state + x), True),
    "a row is written": (read_then_write(lambda state, x: state + x, write_row), True),
    "one of two reads": (read_then_write(lambda state, x: (state[:] + x, state.cumsum(0))), True),
    "accumulated": (lambda state, x: state.add_(x) * x, False),
    "read in float": (read_then_write(lambda state, x: state.cumsum(0)), True),
    "only its shape": (read_then_write(lambda state, x: torch.ones_like(state) + x), False),
    "only written": (read_then_write(lambda state, x: x + x), False),
    "never written": (lambda state, x: state + x, False),
}


@pytest.mark.parametrize("use", USES)
def test_state_is_called_frozen_only_if_the_quantized_model_forgets(use):
    function, forgets = USES[use]
    model, x = Stateful(function), randn(2, 4)
    graph = torch.export.export(model, (x,)).module(check_guards=False)
    readers = state_readers(graph.graph)
    prepared = executorch_calls.quantize_pt2e.prepare_pt2e(
        graph, executorch_calls.cortex_m_quantizer(False)
    )
    for _ in range(3):
        prepared(x)
    graph.state.zero_()
    quantized = executorch_calls.quantize_pt2e.convert_pt2e(prepared)

    reference = Stateful(function)
    for _ in range(2):
        got, wanted = (torch.utils._pytree.tree_leaves(one(x))[0] for one in (quantized, reference))
    assert torch.allclose(got, wanted, atol=0.5) != forgets
    assert frozen_state(readers, quantized.graph) == ["state"] * forgets
