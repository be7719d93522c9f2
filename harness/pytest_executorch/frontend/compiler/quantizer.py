"""A flow's quantizer, taught about `keep_float` and the operators of an adapted graph."""

from collections.abc import Collection
from typing import Any

from torch.fx import GraphModule, Node

from ..adapting.operators import pointwise, reinterpret
from ..graph.provenance import is_within
from . import executorch_calls


class GuidedQuantizer(executorch_calls.Quantizer):  # type: ignore[misc]
    def __init__(self, inner: Any, kept: Collection[str], has_int8_edges: bool) -> None:
        super().__init__()
        self._inner, self._kept, self._has_int8_edges = inner, kept, has_int8_edges
        executorch_calls.share_scales_across(inner, reinterpret)

    def transform_for_annotation(self, model: GraphModule) -> Any:
        return self._inner.transform_for_annotation(model)

    def annotate(self, model: GraphModule) -> GraphModule:
        kept = [
            one
            for one in model.graph.nodes
            if one.op == "call_function" and is_within(one, self._kept)
        ]
        kept += [] if self._has_int8_edges else _edges_beside(kept)
        for node in kept:
            executorch_calls.claim(node, in_int8=False)
        for node in model.graph.find_nodes(op="call_function", target=pointwise):
            executorch_calls.claim(node, in_int8=True)
        self._inner.annotate(model)
        for node in kept:  # Not every quantizer respects what it finds.
            executorch_calls.claim(node, in_int8=False)
        returned: Any = model.graph.output_node().meta.get("quantization_annotation")
        for node in kept if returned and not self._has_int8_edges else ():
            returned.input_qspec_map.pop(node, None)
        return model

    def validate(self, model: GraphModule) -> None:
        self._inner.validate(model)

    def prepare_obs_or_fq_callback(self, *args: Any) -> None:
        self._inner.prepare_obs_or_fq_callback(*args)


def _edges_beside(kept: list[Node]) -> list[Node]:
    """A quantizer rounds the model's inputs and outputs even beside a float layer."""
    found = []
    for node in kept:
        found += [
            one
            for one in node.users
            if one.target is reinterpret and all(user.op == "output" for user in one.users)
        ]
        for source in node.all_input_nodes:
            way = [source, *source.all_input_nodes] if source.target is reinterpret else [source]
            found += way if way[-1].op == "placeholder" else []
    return found
