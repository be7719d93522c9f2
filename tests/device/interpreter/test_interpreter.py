"""The Python run of a .pte, against the module that it came from."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops.map import map as torch_map

from pytest_executorch import Program
from pytest_executorch.device.interpreter.program import ProgramInterpreter
from pytest_executorch.frontend.oracle.recompute import recompute
from tests.end_to_end.shipping import float_pte
from tests.support import Function, randn

pytestmark = pytest.mark.slow


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total.add_(x.sum(0))
        return x * self.total


ROWS = {"dynamic_shapes": (({0: torch.export.Dim("rows", max=6)},),)}
MODELS = {
    "views": (Function(lambda x: (x.t().reshape(2, 6) + 1).view(-1).softmax(0)), {}),
    "several results": (Function(lambda x: (*x.max(1), *x.split(2, dim=1))), {}),
    "state": (Running(), {}),
    "branches": (Function(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), {}),
    "a loop": (Function(lambda x: torch_map(lambda row: row.cumsum(0), x)), {}),
    "dynamic sizes": (Function(lambda x: x.relu().reshape(x.shape[0] * 2, 2) * 2), ROWS),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_gives_the_modules_outputs(name):
    model, options = MODELS[name]
    x = randn(3, 4)
    interpreter = ProgramInterpreter(
        Program.load(float_pte(model, (x,), **options)).method(), recompute
    )
    for given in (x, -x, randn(5 if options else 3, 4, seed=1), x):
        outputs = [torch.from_numpy(one) for one in interpreter.run([given.numpy()])]
        torch.testing.assert_close(outputs, torch.utils._pytree.tree_leaves(model(given)))
