"""The bundled runtime: which of its files a program needs."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..config.target import Target
from ..errors import BuildError
from ..fault import Kind
from ..pte.method import Method, TensorSpec, ValueList
from ..resources import RUNNERS
from ..versions import installed
from .executorch.wheel import installed_wheel
from .runtime import Parts, Source
from .templates import c_name

FOLDER = RUNNERS / "runtimes" / "bundled"
_KERNEL_DEFINITION = re.compile(r"^[A-Z_0-9]+\((\w+__\w+)[,)]", re.MULTILINE)


@cache
def kernel_files() -> dict[str, Path]:
    """The file of each kernel, by the C spelling of its operator."""
    return {
        name: path
        for path in sorted(FOLDER.glob("kernels/*.c"))
        for name in _KERNEL_DEFINITION.findall(path.read_text(encoding="utf-8"))
    }


def kernel_sources(kernels: Sequence[str]) -> tuple[Source, ...]:
    """The files that hold these kernels, and the loops that they share."""
    if missing := [name for name in kernels if c_name(name) not in kernel_files()]:
        raise BuildError(
            f"the bundled runtime has no kernel for {', '.join(missing)}. {_elsewhere(missing)}",
            Kind.NO_KERNEL,
            missing,
        )
    files = {kernel_files()[c_name(name)] for name in kernels}
    return tuple(Source(path) for path in sorted({*files, *FOLDER.glob("loops/*.c")}))


def _elsewhere(missing: Sequence[str]) -> str:
    """Raises the wheel's own BuildError if ExecuTorch lacks one of them too."""
    if not installed("executorch"):
        return "To learn whether ExecuTorch has one, run this where its package is installed."
    from .executorch.host import host_obstacle  # It imports this module.

    wheel = installed_wheel()
    # The host borrows its cortex_m:: kernels from this runtime.
    runs_on_host = "cortex_m" not in wheel.kernel_sets(missing).values() and not host_obstacle()
    host = ", or use --target=host" if runs_on_host else ""
    return f"ExecuTorch {wheel.version} has one: give its libraries with --executorch-sdk{host}."


class BundledRuntime:
    name = "bundled"
    description = "this harness's kernels, not ExecuTorch's"
    fingerprint = ""

    def has_backend(self, target: Target, backend: str) -> bool:
        return False

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        executor = [Source(path) for path in sorted(FOLDER.glob("executor/*.c"))]
        return Parts((*executor, *kernel_sources(kernels)), tuple(kernels))

    def work_bytes(self, target: Target, method: Method) -> int:
        # The sizes of the executor's tables on a 32-bit core.
        size = 256 + 16 * len(method.values) + 4 * len(method.operators)
        size += 4 * max((len(instruction.args) for instruction in method.instructions), default=0)
        for value in method.values:
            if isinstance(value, TensorSpec):
                size += 56
            elif isinstance(value, ValueList):
                size += 4 * len(value.indices)
            elif isinstance(value, tuple):
                size += 20 * len(value)
        return size * (2 if target.native else 1) + method.unplanned_bytes
