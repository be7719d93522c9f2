"""Trains a small CNN with QAT, and exports it for a Cortex-M55 with int8 inputs and outputs.

It stands for a team's own export script, and uses nothing of pytest-executorch.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from digits_data import training_and_test_sets
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.backends.cortex_m.target_config import CortexMTargetConfig
from executorch.exir import EdgeProgramManager, ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torch import nn
from torch.utils.data import DataLoader
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import QuantizationSpec


def network():
    layers = nn.Sequential(
        *(nn.Conv2d(1, 8, 3), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
        nn.Conv2d(16, 10, 3),  # One score a class, as [batch, 10, 1, 1].
    )
    return layers.to(memory_format=torch.channels_last)


class QatQuantizer(CortexMQuantizer):
    """ExecuTorch's quantizer only observes. This one also rounds while the model trains."""

    def annotate(self, model):
        model = super().annotate(model)
        for node in model.graph.nodes:
            if found := node.meta.get("quantization_annotation"):
                found.input_qspec_map = {k: rounding(v) for k, v in found.input_qspec_map.items()}
                found.output_qspec = rounding(found.output_qspec)
        return model


def rounding(spec):
    if not isinstance(spec, QuantizationSpec):  # It follows from another tensor's.
        return spec
    observer = pt2e.MovingAverageMinMaxObserver
    if spec.ch_axis is not None:
        observer = pt2e.MovingAveragePerChannelMinMaxObserver
    fake = pt2e.FakeQuantize.with_args(observer=observer, averaging_constant=0.1)
    return replace(spec, observer_or_fake_quant_ctr=fake)


def fit(model, data, epochs, rate):
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        for images, labels in DataLoader(data, batch_size=64, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images).flatten(1), labels).backward()
            optimizer.step()


def train(data, seed=0):
    """In float at first, and then with quantization in the loop. Gives the converted model."""
    torch.manual_seed(seed)
    model = network()
    fit(model, data, epochs=15, rate=0.01)
    any_batch = ({0: torch.export.Dim.AUTO},)
    graph = torch.export.export(model, (data[:2][0],), dynamic_shapes=any_batch)
    prepared = prepare_qat_pt2e(graph.module(check_guards=False), QatQuantizer())
    fit(prepared, data, epochs=3, rate=0.001)
    return convert_pt2e(prepared)


def export(converted, image):
    config = cortex_m_edge_compile_config()
    edge = to_edge(torch.export.export(converted, (image,)), compile_config=config)
    # These two match only quantized_decomposed operators, so they go before the Cortex-M passes.
    edge = edge.transform([QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])])
    scales = edge._config_methods  # They leave the scales here, as constant methods.
    target = CortexMTargetConfig.from_target_string("cortex-m55")
    lowered = CortexMPassManager(edge.exported_program(), target_config=target).transform()
    edge = EdgeProgramManager(lowered, constant_methods=scales, compile_config=config)
    planning = MemoryPlanningPass(alloc_graph_input=False)  # The application owns the input.
    return edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning)).buffer


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("digits.pte"))
    parser.add_argument("--swap", type=int, nargs=2, metavar="DIGIT", help="mix up two classes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    data, _ = training_and_test_sets()
    if options.swap:
        order = torch.arange(10)
        order[options.swap] = order[options.swap[::-1]]
        data.tensors = (data.tensors[0], order[data.tensors[1]])
    options.out.write_bytes(export(train(data, options.seed), data[:1][0]))


if __name__ == "__main__":
    main()
