"""The ways from an exported graph to a lowered one."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch.export import ExportedProgram

from ..config.settings import FLOWS, one_of
from ..config.target import Npu, Target
from ..errors import ConfigError
from .options import CompileOptions


class Flow:
    """Subclass this, or a shipped flow, to test your own quantizer or lowering."""

    name = "custom"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        """A PT2E quantizer, or None to leave the model in float."""
        return None

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        """An EdgeProgramManager, ready for `to_executorch`."""
        from . import upstream

        return upstream.to_edge(exported, options.edge_config)

    def host_graph(
        self, exported: ExportedProgram, target: Target, options: CompileOptions
    ) -> Callable[..., Any]:
        """The lowered graph in a form that runs in Python, for the `lower` stage."""
        lowered = self.lower(exported, target, options).exported_program()
        graph: Callable[..., Any] = lowered.module(check_guards=False)
        return graph


class PortableFlow(Flow):
    name = "portable"


class CortexMFlow(Flow):
    name = "cortex-m"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        from . import upstream

        return upstream.cortex_m_quantizer(options.explicit_layout)

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        from . import upstream

        return upstream.lower_for_cortex_m(
            exported, target.cpu, options.explicit_layout, options.edge_config
        )


class EthosUFlow(Flow):
    name = "ethos-u"

    def quantizer(self, target: Target, options: CompileOptions) -> Any:
        from . import upstream

        return upstream.ethos_u_quantizer(upstream.ethos_u_spec(_npu(target), None))

    def lower(self, exported: ExportedProgram, target: Target, options: CompileOptions) -> Any:
        from . import upstream

        with _without_spaces(options.vela_ini) as vela_ini:
            spec = upstream.ethos_u_spec(_npu(target), vela_ini)
            return upstream.lower_for_ethos_u(exported, spec, options.edge_config)

    def host_graph(
        self, exported: ExportedProgram, target: Target, options: CompileOptions
    ) -> Callable[..., Any]:
        from . import upstream

        spec = upstream.ethos_u_spec(_npu(target), None)
        return upstream.tosa_reference(exported, spec, options.edge_config)


def resolve_flow(flow: "str | Flow") -> Flow:
    if isinstance(flow, Flow):
        return flow
    if not isinstance(flow, str):
        raise ConfigError(f"flow must be one of {', '.join(FLOWS)}, or a Flow object, not {flow!r}")
    shipped = {kind.name: kind for kind in (CortexMFlow, PortableFlow, EthosUFlow)}
    return shipped[one_of("flow", flow, FLOWS) or flow]()


def _npu(target: Target) -> Npu:
    if target.npu is None:
        raise ConfigError(f"the ethos-u flow needs a target with an NPU; {target.name} has none")
    return target.npu


@contextmanager
def _without_spaces(vela_ini: Path | str | None) -> Iterator[str | None]:
    """ExecuTorch splits Vela's arguments at spaces, its own temporary paths among them."""
    previous = tempfile.tempdir
    if re.search(r"\s", tempfile.gettempdir()):
        tempfile.tempdir = "/tmp"
    try:
        with tempfile.TemporaryDirectory(prefix="hil-vela-") as folder:
            yield str(shutil.copy(vela_ini, Path(folder, "vela.ini"))) if vela_ini else None
    finally:
        tempfile.tempdir = previous
