"""Compiles a model and gives its reference outputs, from the cache where that is safe."""

import copy
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from ..cache import Cache, digest, file_digest
from ..config.target import Target
from ..errors import CompileError, ConfigError
from ..progress import announce
from ..pte.compiled import Compiled, Quantization
from ..pte.values import Leaf, Samples, load_samples, save_samples
from . import provenance
from .fingerprint import Unknowable, fingerprint, graph_fingerprint
from .flows import CortexMFlow, EthosUFlow, Flow, PortableFlow
from .inputs import Inputs, as_input_list, unflatten
from .installation import installation_fingerprint
from .model import ExportedModel, Model, preserved_state
from .options import CompileOptions
from .phases import phase


class Compiler:
    def __init__(self, target: Target, cache: Cache) -> None:
        self.target = target
        self.cache = cache

    @cached_property
    def installation(self) -> str:
        return installation_fingerprint(self.cache)


class Compilation:
    """One model, compiled. Whatever the cache lacks is computed when it is first needed."""

    def __init__(
        self, compiler: Compiler, model: Model, inputs: Inputs, flow: Flow, options: CompileOptions
    ) -> None:
        if options.vela_ini is not None and not Path(options.vela_ini).is_file():
            raise ConfigError(f"vela_ini: there is no file {options.vela_ini}")
        self._compiler = compiler
        self._target = compiler.target
        self._options = options
        self.flow = flow
        self.subject = ExportedModel(model, inputs, options)
        self.calibration = [self.subject.example]
        self.has_own_calibration = options.calibration is not None
        if self.has_own_calibration:
            given = as_input_list(options.calibration, "calibration")
            self.calibration = [self.subject.leaves(item, "the calibration data") for item in given]
        if not self.calibration:
            raise ConfigError(
                "calibration is empty: give at least one input tuple, or leave it out"
            )
        self.key = self._key()
        with self._stored("programs", "", self._write_program) as folder:
            self.pte = (folder / "program.pte").read_bytes()
            self.compiled = self._compiled(json.loads((folder / "facts.json").read_bytes()))

    def quantized_outputs(self, samples: Samples) -> list[list[Leaf]]:
        return self._outputs("quantized reference", lambda: self.quantized, samples)

    def lowered_outputs(self, samples: Samples) -> list[list[Leaf]]:
        """Raises CompileError if the lowered graph cannot run in Python."""
        return self._outputs("lowered reference", lambda: self.lowered, samples)

    @cached_property
    def quantized(self) -> torch.fx.GraphModule | None:
        """None in a flow that leaves the model in float."""
        with phase("quantize"):
            quantizer = self.flow.quantizer(self._target, self._options)
            if quantizer is None:
                return None
            from . import upstream

            graph = self.subject.graph()
            with preserved_state(graph):
                prepared = upstream.prepare(graph, quantizer)
                with phase("calibrate"), torch.no_grad():
                    for sample in self.calibration:
                        inputs = unflatten(sample, self.subject.input_structure)
                        prepared(*inputs.args, **inputs.kwargs)
            return upstream.convert(prepared)

    @cached_property
    def lowered(self) -> Callable[..., Any]:
        exported = self._export_for_lowering()
        with phase("lower"):
            return self.flow.host_graph(exported, self._target, self._options)

    def graph_texts(self) -> dict[str, str]:
        """The graph after each step, as far as the steps succeed."""
        graphs: dict[str, object] = {"exported": self.subject.exported.graph_module}
        with suppress(CompileError):
            graphs["quantized"] = self.quantized
            graphs["lowered"] = self.lowered
        return {
            name: graph.print_readable(print_output=False, include_stride=True)
            for name, graph in graphs.items()
            if isinstance(graph, torch.fx.GraphModule)
        }

    def _export_for_lowering(self) -> ExportedProgram:
        """It shares nothing with a reference, which a pass could otherwise make wrong as well."""
        if self.quantized is None:
            with phase("lower"):
                return copy.deepcopy(self.subject.exported)
        with phase("export the quantized model"):
            exported = self.subject.export_again(self.quantized)
            for tensors in (exported.state_dict, exported.constants):
                tensors.update(copy.deepcopy(tensors))
            return exported

    def _write_program(self, folder: Path) -> None:
        with announce(f"compiling for {self._target.name}"):
            from . import upstream

            exported = self._export_for_lowering()
            with phase("lower"), upstream.partitioner_rejections() as rejections:
                edge = self.flow.lower(exported, self._target, self._options)
            with phase("serialize"):
                # Passes gather state as they run, which would change the next test's key.
                config = self._options.backend_config
                pte, graph = upstream.serialize(edge, copy.deepcopy(config) if self.key else config)

        reasons: dict[str, str] = {}
        outputs: list[Quantization | None] = [None] * self.subject.output_structure.num_leaves
        if self.quantized is not None:
            is_default_layout = (
                isinstance(self.flow, CortexMFlow) and not self._options.explicit_layout
            )
            reasons = provenance.quantizer_reasons(self.quantized.graph, is_default_layout)
            outputs = provenance.output_quantization(self.quantized.graph)
        for node, reason in reversed(rejections):
            if "quantize_per_" not in str(node.target):
                reasons[provenance.root_name(node)] = f"the partitioner rejected it: {reason}"
        facts = {
            "is_quantized": self.quantized is not None,
            "outputs": [output and asdict(output) for output in outputs],
            "roots": {
                index: provenance.root_name(node)
                for index, node in provenance.instruction_nodes(graph).items()
            },
            "reasons": reasons,
        }
        (folder / "program.pte").write_bytes(pte)
        (folder / "facts.json").write_text(json.dumps(facts))

    def _compiled(self, facts: dict[str, Any]) -> Compiled:
        # Source lines come from this export, not from the cache, since the code may have moved.
        locations = provenance.source_locations(self.subject.exported.graph)
        roots = {int(index): root for index, root in facts["roots"].items()}
        reasons = facts["reasons"]
        return Compiled(
            flow=self.flow.name,
            cpu=self._target.cpu,
            is_quantized=facts["is_quantized"],
            output_quantization=[output and Quantization(**output) for output in facts["outputs"]],
            dynamic_dims=self.subject.dynamic_dims,
            text_inputs=self.subject.text_inputs,
            origins={index: locations[root] for index, root in roots.items() if root in locations},
            float_reasons={
                index: reasons[root] for index, root in roots.items() if root in reasons
            },
            input_structure=self.subject.input_structure,
            output_structure=self.subject.output_structure,
        )

    def _outputs(self, name: str, model: Callable[[], Any], samples: Samples) -> list[list[Leaf]]:
        def write(folder: Path) -> None:
            reference = model()
            with phase(name):
                outputs = self.subject.run(reference, samples)
            (folder / "outputs.npz").write_bytes(save_samples(outputs))

        with self._stored("references", (name, samples), write) as folder:
            return load_samples((folder / "outputs.npz").read_bytes())

    @contextmanager
    def _stored(self, kind: str, detail: object, write: Callable[[Path], None]) -> Iterator[Path]:
        try:
            key = self.key and digest(self.key, fingerprint(detail))
        except Unknowable:
            key = None
        if key:
            yield self._compiler.cache.get(kind, key, write)
        else:
            with tempfile.TemporaryDirectory(prefix="hil-") as folder:
                write(Path(folder))
                yield Path(folder)

    def _key(self) -> str | None:
        options = self._options
        try:
            # `before_quantize` and `dynamic_shapes` count by what they made of the graph.
            return digest(
                graph_fingerprint(self.subject.exported),
                fingerprint([self.subject.example, self.calibration, self.flow]),
                fingerprint([options.explicit_layout, options.edge_config, options.backend_config]),
                options.vela_ini and file_digest(Path(options.vela_ini)),
                None if type(self.flow) is PortableFlow else self._target.cpu,
                self._target.npu if isinstance(self.flow, EthosUFlow) else None,
                self._compiler.installation,
            )
        except Unknowable:
            return None
