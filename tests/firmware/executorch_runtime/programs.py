"""Small programs made with ExecuTorch's plain export, and a way to run them on a device."""

import os
from pathlib import Path

import pytest
import torch

from pytest_executorch.frontend.graph.tensors import to_sample, to_torch
from pytest_executorch.protocol.load import Load
from pytest_executorch.pte.program import Program

SDKS = [Path(path) for path in os.environ.get("HIL_EXECUTORCH_SDK", "").split(os.pathsep) if path]
needs_sdk = pytest.mark.skipif(not SDKS, reason="HIL_EXECUTORCH_SDK names no Cortex-M libraries")


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(model, inputs, dynamic_shapes=None, edge_config=None, **backend_options):
    from executorch.exir import ExecutorchBackendConfig, to_edge

    module = model if isinstance(model, torch.nn.Module) else Calls(model)
    exported = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
    edge = to_edge(exported, compile_config=edge_config)
    return Program.load(edge.to_executorch(ExecutorchBackendConfig(**backend_options)).buffer)


def execute(device, program, *samples, method=None):
    with device.open(Load(program, (method or program.method(),)), ()) as session:
        return session.run([to_sample(sample) for sample in samples])


def outputs(device, program, *samples):
    by_sample = execute(device, program, *samples).outputs
    return [[to_torch(value) for value in values] for values in by_sample]
