"""Compiles a model and gives its reference outputs, from the cache where that is safe."""

import copy
import io
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from ...cache import Cache, digest, file_digest
from ...config.settings import Settings
from ...config.target import Target
from ...device.station import Station
from ...errors import CompileError, ConfigError
from ...progress import announce
from ...pte.edges import written_inputs
from ...pte.ethos_u import VelaEstimates
from ...pte.grid import Grid
from ...pte.outputs import Output, on_grid
from ...pte.program import Compiled, Program, Rewrite
from ...pte.reader import read_methods
from ...pte.samples import SpooledSamples, load_samples, save_samples
from ...pte.values import Samples
from ..graph import dataflow, provenance
from ..graph.fingerprint import Unknowable, fingerprint, graph_fingerprint, samples_key
from ..graph.structure import Inputs, InputsLike, as_inputs, output_names
from ..model.exported import Model
from ..options import CompileOptions
from . import vela
from .delegates import read_delegates, write_delegates
from .flows import CortexMFlow, EthosUFlow, Flow, PortableFlow
from .installation import installation_fingerprint
from .patches import PATCHES
from .quantization import Quantization
from .shortcuts import shortcuts


@dataclass(frozen=True)
class Compiler:
    target: Target
    settings: Settings
    cache: Cache

    def compile(
        self, model: Model, inputs: InputsLike, options: CompileOptions, for_check: bool = False
    ) -> "Compilation":
        return Compilation(self, model, as_inputs(inputs), options, for_check)


@contextmanager
def compiling(station: Station) -> Iterator[Compiler]:
    with PATCHES.held(), shortcuts(station.settings.shortcuts), station.cache.in_use():
        yield Compiler(station.target, station.settings, station.cache)


class Compilation(Quantization):
    """One model, compiled. Whatever the cache lacks is computed when it is first needed."""

    def __init__(
        self,
        compiler: Compiler,
        model: Model,
        inputs: Inputs,
        options: CompileOptions,
        for_check: bool = False,
    ) -> None:
        if options.vela_ini is not None and not Path(options.vela_ini).is_file():
            raise ConfigError(f"vela_ini: there is no file {options.vela_ini}")
        super().__init__(compiler.target, compiler.settings, model, inputs, options, for_check)
        self.cache = compiler.cache
        self.key = self._key()
        with self.stored("programs", "", self._write_program) as folder:
            facts = json.loads((folder / "facts.json").read_bytes())
            # Source lines come from this export, not from the cache, since the code may have moved.
            self._origins = provenance.origins_by_root(self.model.exported.graph)
            self.delegates = read_delegates(folder, self._origins)
            self.program = self._read_program((folder / "program.pte").read_bytes(), facts)
            self.frozen_state: list[str] = facts["frozen_state"]
            self.quantized_writes: list[int] = facts["quantized_writes"]
        self.model.written = [*written_inputs(self.program, self.program.method())]

    def quantized_outputs(self, samples: Samples) -> Samples:
        return self.outputs_of("quantized reference", lambda: self.quantized, samples)

    def quantized_stream(self, samples: Samples) -> Samples:
        """The samples with the state that the quantized model feeds back. None if it is float."""
        assert self.program.compiled
        if not self.program.compiled.is_quantized:
            return ()
        name = f"feedback {sorted(self.model.feedback.items())}"
        return self._kept(name, samples, lambda: self.model.stream(samples, self.quantized))

    def lowered_outputs(self, samples: Samples) -> Samples:
        """Raises CompileError if the lowered graph cannot run in Python."""
        return self.outputs_of("lowered reference", lambda: self.lowered, samples)

    def scores(self, samples: Samples, count: int, position: int) -> tuple[Samples, Samples] | None:
        """What decides an integer or bool output in the first samples, in float and quantized."""
        samples = SpooledSamples(islice(samples, count))
        graph = self.model.graph()
        names = dataflow.deciding_nodes(graph.graph, position)

        def operands(name: str, source: Callable[[], Any]) -> Samples:
            watched = lambda: dataflow.float_operands(source(), names)  # noqa: E731
            found = self.outputs_of(f"{name} scores of output {position}", watched, samples)
            return [one[len(self.model.written) :] for one in found]

        floats = operands("float", lambda: graph)
        quantized = operands("quantized", lambda: self.quantized)
        return (floats, quantized) if len(floats[0]) == len(quantized[0]) > 0 else None

    @cached_property
    def lowered(self) -> Callable[..., Any]:
        """The very one that became the program, unless the flow is known to repeat itself."""
        exported = self._export_for_lowering()
        with self.model.phase("lower"):
            return self.flow.host_graph(exported, self._target, self._options)

    def graph_texts(self) -> dict[str, str]:
        """The graph after each phase, as far as the phases succeed."""
        graphs: dict[str, object] = {"exported": self.model.exported.graph_module}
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
            with self.model.phase("lower"):
                return copy.deepcopy(self.model.exported)
        with self.model.phase("export the quantized model"):
            exported = self.model.export_again(self._for_lowering(self.quantized))
            for tensors in (exported.state_dict, exported.constants):
                tensors.update(copy.deepcopy(tensors))
            return exported

    def _write_program(self, folder: Path) -> None:
        with announce(f"compiling for {self._target.name}"):
            from . import executorch_calls

            exported = self._export_for_lowering()
            writes = [*dataflow.written_inputs(exported)]
            with (
                self.model.phase("lower"),
                executorch_calls.recording_tosa(isinstance(self.flow, EthosUFlow)) as tosa,
                executorch_calls.partitioner_rejections() as rejections,
                vela.watching(self._target) as vela_runs,
            ):
                edge = self.flow.lower(exported, self._target, self._options)
                if (tosa or not self.key) and type(self.flow).host_graph is Flow.host_graph:
                    with suppress(Exception):  # It is tried again, and reported, if it is needed.
                        self.lowered = executorch_calls.runnable(edge, tosa)
            with self.model.phase("serialize"):
                if self._options.int8_io:
                    self._make_edges_int8(edge)
                # Passes gather state as they run, which would change the next test's key.
                config, unread = self._options.backend_config, 0
                config = copy.deepcopy(config) if self.key else config
                if self._options.adapt:
                    from . import lean_program

                    unread = lean_program.drop_unread_constants(edge)
                    config = lean_program.with_free_views(config)
                pte, graph = executorch_calls.serialize(edge, config)

        reasons: dict[str, str] = {}
        frozen_state: list[str] = []
        outputs: list[Grid | None] = [None] * self.model.output_structure.num_leaves
        if self.quantized is not None:
            is_default_layout = (
                isinstance(self.flow, CortexMFlow) and not self._options.explicit_layout
            )
            reasons = provenance.quantizer_reasons(
                self.quantized.graph, is_default_layout, self.model.kept_float
            )
            frozen_state = dataflow.frozen_state(self._state_readers, self.quantized.graph)
            outputs = provenance.output_grids(self.quantized.graph)
        for node, reason in reversed(rejections):
            if "quantize_per_" not in str(node.target):
                reasons[provenance.root_name(node)] = f"the partitioner rejected it: {reason}"
        method = read_methods(pte)["forward"]
        write_delegates(folder, method, tosa, vela_runs)
        count = len(method.instructions)
        nodes = provenance.control_flow_nodes(graph, count) | provenance.instruction_nodes(graph)
        facts = {
            "is_quantized": self.quantized is not None,
            "outputs": [grid and asdict(grid) for grid in outputs],
            "roots": {index: provenance.root_name(node) for index, node in nodes.items()},
            "reasons": reasons,
            "frozen_state": frozen_state,
            "quantized_writes": writes,
            "dropped_bytes": unread,
            "vela_estimates": (total := vela.in_all([run.estimates for run in vela_runs]))
            and asdict(total),
        }
        (folder / "program.pte").write_bytes(pte)
        (folder / "facts.json").write_text(json.dumps(facts))

    def _make_edges_int8(self, edge: Any) -> None:
        from .int8_edges import make_edges_int8

        if self.quantized is None:
            raise ConfigError(
                f"int8_io needs a quantized model, and the {self.flow.name} flow has none"
            )
        make_edges_int8(edge, provenance.origins_by_root(self.model.exported.graph))

    def _read_program(self, pte: bytes, known: dict[str, Any]) -> Program:
        model = self.model
        roots = {int(index): root for index, root in known["roots"].items()}
        names, reasons = output_names(model.output_structure), known["reasons"]
        dropped = f"{known['dropped_bytes']:,} bytes of constants that nothing reads are left out"
        compiled = Compiled(
            flow=self.flow.name,
            is_quantized=known["is_quantized"],
            outputs=[
                on_grid(name, Grid(**grid), self._options.int8_io) if grid else Output(name)
                for name, grid in zip(names, known["outputs"], strict=True)
            ],
            dynamic_dims=model.dynamic_dims,
            text_inputs=model.text_inputs,
            float_reasons={at: reasons[root] for at, root in roots.items() if root in reasons},
            input_structure=model.input_structure,
            output_structure=model.output_structure,
            vela_estimates=(figures := known["vela_estimates"]) and VelaEstimates(**figures),
            vela_ini=Path(ini).absolute() if (ini := self._options.vela_ini) else None,
            rewrites=(*model.rewrites, *[Rewrite("", dropped)] * bool(known["dropped_bytes"])),
            kept_float=model.kept_float,
            npu_operations={number: one.operations for number, one in self.delegates.items()},
        )
        origins = {at: self._origins[root] for at, root in roots.items() if root in self._origins}
        return Program(pte, read_methods(pte), compiled, self._target.cpu, origins)

    def outputs_of(self, name: str, graph: Callable[[], Any], samples: Samples) -> Samples:
        def run() -> Samples:
            reference = graph()
            with self.model.phase(name):
                return self.model.run(reference, samples)

        return self._kept(name, samples, run)

    def _kept(self, name: str, samples: Samples, make: Callable[[], Samples]) -> Samples:
        def write(folder: Path) -> None:
            made = make()
            with (folder / "outputs.npz").open("wb") as stream:
                save_samples(made, stream)

        with self.stored("references", digest(name, samples_key(samples)), write) as folder:
            return load_samples(io.BytesIO((folder / "outputs.npz").read_bytes()))

    def stored(
        self, kind: str, detail: str, write: Callable[[Path], None]
    ) -> AbstractContextManager[Path]:
        return self.cache.entry(kind, self.key and digest(self.key, detail), write)

    def _key(self) -> str | None:
        options = self._options
        try:
            # `before_quantize` and `dynamic_shapes` count by what they made of the graph.
            return digest(
                graph_fingerprint(self.model.exported),
                fingerprint([self.model.example, self.flow]),
                samples_key(self.calibration),
                fingerprint([options.explicit_layout, options.edge_config, options.backend_config]),
                (options.int8_io, options.adapt, self.model.kept_float),
                options.vela_ini and file_digest(Path(options.vela_ini)),
                None if type(self.flow) is PortableFlow else self._target.cpu,
                vela.setup_key(self._target) if isinstance(self.flow, EthosUFlow) else None,
                (installation_fingerprint(self.cache), self._settings.shortcuts),
                PATCHES.key(),
            )
        except Unknowable:
            return None
