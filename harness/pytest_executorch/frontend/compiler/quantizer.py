"""A flow's quantizer, taught about `keep_float` and the operators of an adapted graph."""

from collections.abc import Collection
from typing import Any

from torch.fx import GraphModule

from ..adapting.operators import pointwise, reinterpret
from ..graph.provenance import is_within
from . import executorch_calls


class GuidedQuantizer(executorch_calls.Quantizer):  # type: ignore[misc]
    def __init__(self, inner: Any, kept: Collection[str]) -> None:
        super().__init__()
        self._inner, self._kept = inner, kept
        executorch_calls.share_scales_across(inner, reinterpret)

    def transform_for_annotation(self, model: GraphModule) -> Any:
        return self._inner.transform_for_annotation(model)

    def annotate(self, model: GraphModule) -> GraphModule:
        kept = [
            one
            for one in model.graph.nodes
            if one.op == "call_function" and is_within(one, self._kept)
        ]
        for node in kept:
            executorch_calls.claim(node, in_int8=False)
        for node in model.graph.find_nodes(op="call_function", target=pointwise):
            executorch_calls.claim(node, in_int8=True)
        self._inner.annotate(model)
        for node in kept:  # Not every quantizer respects what it finds.
            executorch_calls.claim(node, in_int8=False)
        return model

    def validate(self, model: GraphModule) -> None:
        self._inner.validate(model)

    def prepare_obs_or_fq_callback(self, *args: Any) -> None:
        self._inner.prepare_obs_or_fq_callback(*args)
