"""Every call into ExecuTorch's compiler, and so all that depends on its version.

Importing this takes seconds, so it is imported only on a cache miss or a failure.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.export import ExportedProgram

from ...config.npu import Npu
from ...errors import ConfigError
from ...versions import executorch_series, installed
from ..graph.phases import native_output_dropped, phase
from ..graph.provenance import root_name
from .tosa import run_as_planned


class TosaGraph(NamedTuple):
    """What Vela is given for one delegate."""

    graph: bytes
    roots: dict[str, str]  # For each tensor, the node of the model's first export that it is from.


TosaGraphs = dict[bytes, TosaGraph]  # By the delegate's blob.


@contextmanager
def _naming_what_has_gone() -> Iterator[None]:
    """Not a CompileError, which a test could take for its model's own."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"executorch {installed('executorch')} lacks what this harness compiles with: {error}. "
            "Upgrade pytest-executorch, or adapt its frontend/compiler/executorch_calls.py."
        ) from error


with phase("import ExecuTorch"), _naming_what_has_gone():
    executorch_series()
    # The pass manager comes first: starting from the operators runs into an import cycle.
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager

    # isort: split
    from executorch import exir as exir
    from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
    from executorch.backends.cortex_m.passes.replace_quant_nodes_pass import ReplaceQuantNodesPass
    from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
    from executorch.backends.cortex_m.target_config import CortexMTargetConfig
    from executorch.exir.backend.backend_details import BackendDetails
    from executorch.exir.backend.utils import WhyNoPartitionReporter
    from torchao.quantization.pt2e import quantize_pt2e as quantize_pt2e
    from torchao.quantization.pt2e.observer import HistogramObserver as HistogramObserver
    from torchao.quantization.pt2e.quantizer import QuantizationAnnotation
    from torchao.quantization.pt2e.quantizer import Quantizer as Quantizer


def to_edge(exported: ExportedProgram, config: Any) -> Any:
    return exir.to_edge(exported, compile_config=config)


def serialize(edge: Any, config: Any) -> tuple[bytes, torch.fx.Graph]:
    """The .pte, and the graph whose nodes have their instruction's index as `debug_handle`."""
    program = edge.to_executorch(config)
    return bytes(program.buffer), program.exported_program().graph


@_naming_what_has_gone()
def quantize_edges(
    edge: Any, inputs: dict[int, torch.fx.Node], outputs: dict[int, torch.fx.Node]
) -> None:
    """Drops the conversions at these positions, and stores their scales in constant methods."""
    from executorch.exir.dialects._ops import ops
    from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs

    # The passes do not know the cortex_m forms, which take the same arguments.
    module, plain = edge.exported_program().graph_module, ops.edge.quantized_decomposed
    for node in inputs.values():
        node.target = plain.quantize_per_tensor.default
    for node in outputs.values():
        node.target = plain.dequantize_per_tensor.default
    QuantizeInputs(edge, list(inputs)).call(module)
    QuantizeOutputs(edge, list(outputs)).call(module)
    module.recompile()


@_naming_what_has_gone()
def delete_constant(program: ExportedProgram, node: torch.fx.Node) -> None:
    from executorch.backends.transforms.utils import delete_constant_placeholder

    delete_constant_placeholder(program, node)


def is_view(node: torch.fx.Node) -> bool:
    return node.target is exir.memory.view


@_naming_what_has_gone()
def make_view(node: Any, order: Iterable[int]) -> None:
    """In a graph whose memory is about to be planned. ExecuTorch's own are always contiguous."""
    from executorch.exir.passes.replace_view_copy_with_view_pass import _ViewSpec

    base, shape = node.args[0], list(node.meta["val"].shape)
    base = base.args[0] if is_view(base) else base
    spec = _ViewSpec(base.meta["spec"], shape)
    spec.dim_order = tuple(order)
    spec.stride = torch.empty_permuted(shape, spec.dim_order, device="meta").stride()
    node.target, node.args, node.meta["spec"] = exir.memory.view, (base, shape), spec


def backend_names() -> list[str]:
    """Of the delegates that have been imported, the user's own among them."""
    return [backend.__name__ for backend in BackendDetails.__subclasses__()]


def cortex_m_quantizer(explicit_layout: bool) -> Any:
    return CortexMQuantizer(use_explicit_layout=explicit_layout)


@_naming_what_has_gone()
def claim(node: torch.fx.Node, in_int8: bool) -> None:
    """Annotates a node of one input, or leaves any node in float. Quantizers then pass it by."""
    from executorch.backends.arm.common.annotation_meta import ArmAnnotationInfo
    from executorch.backends.cortex_m.quantizer.pattern_matcher import PatternMatcher
    from executorch.backends.cortex_m.quantizer.quantization_configs import (
        INT8_ACTIVATION_PER_TENSOR_QSPEC,
    )

    spec = INT8_ACTIVATION_PER_TENSOR_QSPEC if in_int8 else None
    inputs = {node.all_input_nodes[0]: spec} if spec else {}
    node.meta["quantization_annotation"] = QuantizationAnnotation(inputs, spec, _annotated=True)
    node.meta[PatternMatcher.Q_PATTERN_MATCHED_KEY] = True
    mark = {ArmAnnotationInfo.CUSTOM_META_KEY: dict(ArmAnnotationInfo(quantized=False))}
    node.meta["custom"] = node.meta.get("custom", {}) | mark


@_naming_what_has_gone()
def share_scales_across(quantizer: Any, operator: Any) -> None:
    """Makes it treat the operator as it does a reshape."""
    from executorch.backends.arm.quantizer.arm_quantizer_utils import SharedQspecQuantizer

    for part in getattr(quantizer, "quantizers", ()):
        if isinstance(part, SharedQspecQuantizer):
            part.targets = [*part.targets, operator]


def lower_for_cortex_m(
    exported: ExportedProgram, cpu: str, explicit_layout: bool, config: Any
) -> Any:
    config = config or cortex_m_edge_compile_config()
    passes = CortexMPassManager(
        to_edge(exported, config).exported_program(),
        target_config=CortexMTargetConfig.from_target_string(cpu),
        use_explicit_layout=explicit_layout,
    )
    return exir.EdgeProgramManager(passes.transform(), compile_config=config)


@_naming_what_has_gone()
def ethos_u_spec(npu: Npu, vela_ini: str | None, sram_bytes: int | None = None) -> Any:
    if not installed("ethos-u-vela"):
        raise ConfigError("the ethos-u flow needs Vela: install pytest-executorch[ethos-u]")
    from executorch.backends.arm.ethosu import EthosUCompileSpec

    return EthosUCompileSpec(
        npu.accelerator,
        system_config=npu.system_config,
        memory_mode=npu.memory_mode,
        extra_flags=[f"--arena-cache-size={sram_bytes}"] if sram_bytes else None,
        config_ini=vela_ini,
    )


@_naming_what_has_gone()
def ethos_u_quantizer(spec: Any) -> Any:
    from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config

    quantizer = EthosUQuantizer(spec)
    quantizer.set_global(get_symmetric_quantization_config())
    return quantizer


def _delegate(exported: ExportedProgram, partitioner: Any, config: Any) -> Any:
    config = config or exir.EdgeCompileConfig(_check_ir_validity=False)
    return exir.to_edge_transform_and_lower(
        exported, partitioner=[partitioner], compile_config=config
    )


@_naming_what_has_gone()
def lower_for_ethos_u(exported: ExportedProgram, spec: Any, config: Any) -> Any:
    from executorch.backends.arm.ethosu import EthosUPartitioner

    return _delegate(exported, EthosUPartitioner(spec), config).transform([ReplaceQuantNodesPass()])


@contextmanager
def recording_tosa(is_for_an_npu: bool) -> Iterator[TosaGraphs]:
    """Collects what Vela is given. Other flows are spared the import of Arm's backend."""
    graphs: TosaGraphs = {}
    if not (is_for_an_npu or "executorch.backends.arm.ethosu" in sys.modules):
        yield graphs
        return
    with _naming_what_has_gone():
        from executorch.backends.arm.ethosu.backend import EthosUBackend
        from executorch.backends.arm.tosa import backend
    compile_with_vela, serialize_node = (
        EthosUBackend._compile_tosa_flatbuffer,
        backend.process_call_function,
    )
    roots: dict[str, str] = {}

    def note(node: torch.fx.Node, *others: Any) -> Any:
        roots[node.name] = root_name(node)
        return serialize_node(node, *others)

    def record(tosa: bytes, spec: Any) -> Any:
        compiled = compile_with_vela(tosa, spec)
        graphs[bytes(compiled.processed_bytes)] = TosaGraph(tosa, dict(roots))
        return compiled

    with (
        patch.object(EthosUBackend, "_compile_tosa_flatbuffer", staticmethod(record)),
        patch.object(backend, "process_call_function", note),
    ):
        yield graphs


@_naming_what_has_gone()
def runnable(edge: Any, tosa: TosaGraphs) -> Callable[..., Any]:
    """A lowered graph for Python. An Ethos-U delegate runs as the TOSA graph that Vela got."""
    graph: torch.fx.GraphModule = edge.exported_program().module(check_guards=False)
    if not tosa:
        return graph
    call_delegate = torch._higher_order_ops.executorch_call_delegate
    nodes: list[Any] = graph.graph.find_nodes(op="call_function", target=call_delegate)
    calls = {getattr(graph, node.args[0].target): node for node in nodes}

    def run(*args: Any, **kwargs: Any) -> Any:
        from executorch.backends.arm.test import runner_utils

        class Delegating(runner_utils.TosaReferenceModelDispatch):  # type: ignore[misc]
            def __torch_function__(
                self, func: Any, types: Any, args: Any, kwargs: Any = None
            ) -> Any:
                if func is not call_delegate:
                    return super().__torch_function__(func, types, args, kwargs)
                self.ran_tosa_dispatch, (delegate, *inputs) = True, args
                given = tosa[bytes(delegate.processed_bytes)]
                return run_as_planned(given.graph, calls[delegate], inputs)

        with native_output_dropped(), Delegating():
            return graph(*args, **kwargs)

    module = torch.nn.ModuleList([graph])  # So that the graph's state can be found and restored.
    module.forward = run
    return module


@contextmanager
def partitioner_rejections() -> Iterator[list[tuple[torch.fx.Node, str]]]:
    """Collects why a partitioner leaves nodes on the CPU, which it otherwise only logs."""
    rejections: list[tuple[torch.fx.Node, str]] = []
    report = WhyNoPartitionReporter.report_reject

    def record(reporter: Any, node: torch.fx.Node, reason: str) -> None:
        rejections.append((node, reason))
        report(reporter, node, reason)

    with patch.object(WhyNoPartitionReporter, "report_reject", record):
        yield rejections
