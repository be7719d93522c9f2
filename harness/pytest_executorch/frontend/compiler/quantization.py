"""The first half of a compilation: a model is exported, adapted, calibrated and converted."""

import copy
from contextlib import AbstractContextManager
from functools import cached_property

import torch

from ...config.settings import Settings
from ...config.target import Target
from ...errors import CannotRun, ConfigError
from ...pte.values import Samples
from ...verify.feedback import fed
from ..graph import dataflow
from ..graph.structure import Inputs
from ..graph.tensors import to_sample
from ..inputs.datasets import calibration_samples
from ..model.exported import ExportedModel, Model, preserved_state
from ..options import CompileOptions
from .flows import CortexMFlow, Flow, resolve_flow
from .screening import refuse_oversized, refuse_random
from .shortcuts import shortcuts


class FedStream(list[Inputs]):
    """A test's own calls, as the calibration data that it did not give."""


class Quantization:
    def __init__(
        self,
        target: Target,
        settings: Settings,
        model: Model,
        inputs: Inputs,
        options: CompileOptions,
        for_check: bool = False,
    ) -> None:
        self._target, self._settings, self._options = target, settings, options
        self.flow = flow = _flow(options, settings)
        self.model = ExportedModel(model, inputs, options)
        if for_check:
            refuse_oversized(self.model, self._target, flow, options)
            refuse_random(self.model)
        self._is_adapted = self._adapt()
        self.calibration: Samples = [to_sample(self.model.example)]
        is_needless = isinstance(options.calibration, FedStream) and self.model.is_converted
        self.has_own_calibration = options.calibration is not None and not is_needless
        if self.has_own_calibration and self.model.is_converted:
            raise ConfigError("a converted model keeps its own scales: leave calibration out")
        if self.has_own_calibration:
            seed = settings.seed
            self.calibration = calibration_samples(options.calibration, self.model, seed)
        if self.model.feedback and self.has_own_calibration:
            first, *others = self.calibration
            states = {at: at for at in self.model.feedback.values()}
            first = fed(first, to_sample(self.model.example), states)
            self.calibration = self.model.stream([first, *others])

    def _adapt(self) -> bool:
        """Whether the graph was rewritten for the int8 kernels."""
        model, is_for_int8 = self.model, isinstance(self.flow, CortexMFlow)
        if model.is_converted and model.kept_float:
            raise ConfigError("a converted model keeps its own types: leave keep_float out")
        if not self._options.adapt or model.is_converted:
            return False
        if model.dynamic_dims:
            raise ConfigError("adapt needs static shapes: leave dynamic_shapes out")
        model.adapt(is_for_int8)
        return is_for_int8

    @cached_property
    def quantized(self) -> torch.fx.GraphModule | None:
        """None in a flow that leaves the model in float."""
        with self.model.phase("quantize"):
            if self.model.is_converted:
                graph = self.model.graph()
                self._state_readers = dataflow.state_readers(graph.graph)
                return graph
            if (prepared := self.calibrated()) is None:
                return None
            from . import executorch_calls

            with self.finding_scales():
                converted: torch.fx.GraphModule = executorch_calls.quantize_pt2e.convert_pt2e(
                    prepared
                )
            return converted

    def finding_scales(self) -> AbstractContextManager[None]:
        return shortcuts(self._settings.shortcuts, is_converting=True)

    def calibrated(self) -> torch.fx.GraphModule | None:
        """A graph of the caller's own, with observers that have seen the calibration data."""
        quantizer = self.flow.quantizer(self._target, self._options)
        if quantizer is None:
            return None
        from . import executorch_calls

        if self._is_adapted or self.model.kept_float:
            from .quantizer import GuidedQuantizer

            quantizer = GuidedQuantizer(quantizer, self.model.kept_float, self._options.int8_io)
        graph = self.model.graph()
        self._state_readers = dataflow.state_readers(graph.graph)
        with preserved_state(graph):
            prepared: torch.fx.GraphModule
            prepared = executorch_calls.quantize_pt2e.prepare_pt2e(graph, quantizer)
            with self.model.phase("calibrate"), torch.no_grad():
                for sample in self.calibration:
                    inputs = self.model.inputs_of(sample)
                    prepared(*inputs.args, **inputs.kwargs)
        return prepared

    def _for_lowering(self, quantized: torch.fx.GraphModule) -> torch.fx.GraphModule:
        if not isinstance(self.flow, CortexMFlow) or not (
            self._is_adapted or self.model.kept_float
        ):
            return quantized
        from . import int8_forms

        graph = copy.deepcopy(quantized)
        int8_forms.spell_out_kept(graph, self.model.kept_float)
        if self._is_adapted:
            int8_forms.work_on_codes(graph)
        return graph


def _flow(options: CompileOptions, settings: Settings) -> Flow:
    insisted = settings.flow
    flow = resolve_flow(options.flow or insisted or "cortex-m")
    if insisted and flow.name != insisted:
        raise CannotRun(f"the test is for the {flow.name} flow, but {insisted} was insisted on")
    return flow
