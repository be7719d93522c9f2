"""The ways from an exported graph to a lowered one."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram

from ...config.npu_memory import arena_cache_size, npu_of, with_npu
from ...config.settings import FLOWS, one_of
from ...config.target import Target
from ...config.vela import read_vela_file
from ...errors import ConfigError
from ..options import CompileOptions

_ENCODED_SHARE = 1.25  # Vela adds scales to the weights, and cannot compress all of them.
_COMMAND_BYTES = 64 << 10


class Flow:
    """Subclass this, or a shipped flow, to test your own quantizer or lowering."""

    name = "custom"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        """A PT2E quantizer, or None to leave the model in float."""
        return None

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        """An EdgeProgramManager, ready for `to_executorch`."""
        from . import executorch_calls

        return executorch_calls.to_edge(exported, options.edge_config)

    def host_graph(
        self, exported: ExportedProgram, target: Target, options: CompileOptions
    ) -> Callable[..., Any]:
        """The lowered graph in a form that runs in Python, for the `lower` stage."""
        from . import executorch_calls

        with executorch_calls.recording_tosa(isinstance(self, EthosUFlow)) as tosa:
            return executorch_calls.runnable(self.lower(exported, target, options), tosa)


class PortableFlow(Flow):
    name = "portable"


class CortexMFlow(Flow):
    name = "cortex-m"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        from . import executorch_calls

        return executorch_calls.cortex_m_quantizer(options.explicit_layout)

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        from . import executorch_calls

        return executorch_calls.lower_for_cortex_m(
            exported, target.cpu, options.explicit_layout, options.edge_config
        )


class EthosUFlow(Flow):
    name = "ethos-u"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        from . import executorch_calls

        return executorch_calls.ethos_u_quantizer(
            executorch_calls.ethos_u_spec(npu_of(target), None)
        )

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        from . import executorch_calls

        if options.vela_ini:
            target = with_npu(target, vela_ini=Path(options.vela_ini))
        npu, sram_bytes = npu_of(target), arena_cache_size(target, _program_bytes(exported))
        with _without_spaces(npu.vela_ini) as vela_ini:
            spec = executorch_calls.ethos_u_spec(npu, vela_ini, sram_bytes)
            return executorch_calls.lower_for_ethos_u(exported, spec, options.edge_config)


def resolve_flow(flow: "str | Flow") -> Flow:
    if isinstance(flow, Flow):
        return flow
    if not isinstance(flow, str):
        raise ConfigError(f"flow must be one of {', '.join(FLOWS)}, or a Flow object, not {flow!r}")
    shipped = {kind.name: kind for kind in (CortexMFlow, PortableFlow, EthosUFlow)}
    return shipped[one_of("flow", flow, FLOWS) or flow]()


def _program_bytes(exported: ExportedProgram) -> int:
    """A generous guess at the .pte's size, which is not known until Vela has planned."""
    inputs = exported.graph_signature.user_inputs
    stored = [
        node.meta["val"]
        for node in exported.graph.find_nodes(op="placeholder")
        if node.users and node.name not in inputs and isinstance(node.meta.get("val"), Tensor)
    ]
    weights = sum(tensor.numel() * tensor.element_size() for tensor in stored)
    return int(weights * _ENCODED_SHARE) + _COMMAND_BYTES


@contextmanager
def _without_spaces(vela_ini: Path | None) -> Iterator[str | None]:
    """ExecuTorch splits Vela's arguments at spaces, its own temporary paths among them."""
    previous = tempfile.tempdir
    if re.search(r"\s", tempfile.gettempdir()):
        tempfile.tempdir = "/tmp"
    try:
        with tempfile.TemporaryDirectory(prefix="hil-vela-") as folder:
            copy = Path(folder, "vela.ini")
            if vela_ini:
                copy.write_text(read_vela_file(vela_ini), encoding="ascii", errors="replace")
            yield str(copy) if vela_ini else None
    finally:
        tempfile.tempdir = previous
