"""Programs from ExecuTorch's own emitter, whose conventions the written ones only imitate."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.utils._pytree import tree_leaves

from pytest_executorch.frontend.graph.tensors import to_torch
from pytest_executorch.pte.program import Program
from tests.firmware.executorch_runtime.programs import execute


class Lists(torch.nn.Module):
    def forward(self, x):
        first, second = x.split([1, 3], dim=1)
        normalized = torch.nn.functional.layer_norm(second, [3])
        enlarged = torch.nn.functional.interpolate(x[None, None], scale_factor=1.5)
        return first, *normalized.topk(2), x[:, torch.tensor([2, 0])], enlarged


class Branch(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


class Map(torch.nn.Module):
    def forward(self, x):
        return map_rows(lambda row: row * 2, x)


class Scan(torch.nn.Module):
    def forward(self, x):
        return scan(lambda total, row: (total + row, total * row), torch.zeros(4), x)


class Reshape(torch.nn.Module):
    def forward(self, x):
        return x.relu().view(x.shape[0] * 2, 2) + torch.arange(x.shape[0] * 2)[:, None]


class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(5, 4))

    def forward(self, x):
        self.rows[torch.tensor([0, 2, 4])] = x + self.rows[:3]
        return self.rows.sum(0)


UNPLANNED = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
MODELS = {
    Lists: {"memory_planning_pass": UNPLANNED},
    Branch: {},
    Map: {},
    Scan: {},
    Reshape: {},
    Cache: {"passes": [InitializedMutableBufferPass(["rows"])]},
}


@pytest.mark.parametrize("model", MODELS)
def test_an_exported_model_agrees_with_torch_over_several_runs(driver, corstone, model):
    x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    dynamic = model is Reshape
    shapes = ({0: torch.export.Dim("rows", max=3)},) if dynamic else None
    exported = torch.export.export(model(), (x,), dynamic_shapes=shapes)
    program = to_edge(exported).to_executorch(ExecutorchBackendConfig(**MODELS[model]))
    outputs = len(program.executorch_program.execution_plan[0].outputs)
    driver.load(program.buffer)
    eager, samples = model(), [(x,), (-x[:2] if dynamic else -x,), (x * 2,)]
    # The runner also poisons results, which must disturb no view, loop or state.
    execution = execute(corstone.station.device, Program.load(program.buffer), *samples)
    assert execution.unwritten is None
    for sample, in_runner in zip(samples, execution.outputs, strict=True):
        expected = tree_leaves(eager(*sample))
        for actual in (driver.run(*sample, outputs=outputs), list(map(to_torch, in_runner))):
            torch.testing.assert_close(actual[-len(expected) :], expected)  # Buffers come first.
