"""Models that the user has quantized."""

import copy

import torch
from torch.export import ExportedProgram

from ...errors import ConfigError
from ..graph.provenance import node_origin

_TRAINING_ARGUMENT = 5


def refuse_prepared(model: object) -> None:
    if isinstance(model, torch.fx.GraphModule) and hasattr(model, "activation_post_process_0"):
        raise ConfigError("the model is prepared for quantization: call convert_pt2e on it first")


def refuse_training(graph: torch.fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.batch_norm.default):
        if node.args[_TRAINING_ARGUMENT]:
            raise ConfigError(
                f"the converted model has a batch norm ({node_origin(node) or node.name}) in "
                "training mode. Call move_exported_model_to_eval on it. CortexMQuantizer folds no "
                "batch norm during QAT, so for int8 throughout, fold them before prepare_qat_pt2e."
            )


def without_history(exported: ExportedProgram) -> ExportedProgram:
    """Its nodes become the roots. QAT rewrites all convolutions from one pattern, of one name."""
    own = copy.copy(exported)
    own._graph_module = copy.deepcopy(exported.graph_module)
    for node in own.graph.nodes:
        node.meta.pop("from_node", None)
        if "quantize_per_" in str(node.target):  # They would name the quantizer's own code.
            node.meta.pop("nn_module_stack", None)
            node.meta.pop("stack_trace", None)
    return own
