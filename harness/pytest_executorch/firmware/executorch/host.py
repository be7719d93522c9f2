"""The executorch runtime as a native process, on the wheel's shared libraries."""

import shutil
import sys
from collections.abc import Sequence

from ...cache import Cache, digest
from ...config.target import Target
from ...errors import BuildError, ConfigError
from ...versions import installed
from ..bundled import kernel_sources
from ..runtime import Parts
from . import firmware
from .wheel import KernelSet, installed_wheel

_CORE = "libexecutorch.so"
# The wheel's one ATen library has the portable kernels, and optimized ones in place of a few.
_KERNEL_LIBRARIES: dict[KernelSet, str] = {
    "portable": "libexecutorch_kernels_optimized.so",
    "quantized": "libexecutorch_kernels_quantized.so",
}
_OPTIMIZED = {
    f"aten::{name}"
    for name in (
        *("add", "bmm", "div", "elu", "exp", "gelu", "grid_sampler_2d", "le", "_log_softmax"),
        *("mm", "mul", "native_layer_norm", "sub", "sum", "where"),
    )
}
_LINK_FLAGS = (
    "-Wl,--no-as-needed",  # Nothing calls a kernel library: it registers itself as it is loaded.
    "-Wl,--allow-shlib-undefined",  # Spares the linker from reading what the libraries link to.
)


def is_as_on_a_chip(operator: str) -> bool:
    """Whether the host runs the very kernel that a Cortex-M build has for this operator."""
    return not operator.startswith("cortex_m::") and operator not in _OPTIMIZED


def host_obstacle() -> str | None:
    """Why ExecuTorch's kernels cannot run on this computer, if they cannot."""
    if sys.platform != "linux":
        return "since it needs Linux"
    if not installed("executorch"):
        return "for want of the executorch package"
    if lacking := _lacking():
        return f"since {lacking}"
    return None if shutil.which("gcc") and shutil.which("g++") else "for want of gcc and g++"


def _lacking() -> str | None:
    """An editable checkout may have neither the headers nor the libraries."""
    needed = ["include", *(f"lib/{name}" for name in (_CORE, *_KERNEL_LIBRARIES.values()))]
    missing = [name for name in needed if not (installed_wheel().root / name).exists()]
    return f"this executorch package lacks the Linux wheel's {missing[0]}" if missing else None


class HostRuntime:
    name = "executorch"
    work_bytes = staticmethod(firmware.work_bytes)

    def __init__(self, cache: Cache) -> None:
        if lacking := _lacking():
            raise ConfigError(f"there is no host target, since {lacking}")
        self._wheel = installed_wheel()
        self._lib = self._wheel.root / "lib"
        version = self._wheel.version
        self.description = f"ExecuTorch {version} from its wheel, with bundled cortex_m:: kernels"
        # The libraries are loaded at run time, so only a new release calls for a new image.
        self.fingerprint = digest(self._wheel.fingerprint, self._lib)

    def has_backend(self, target: Target, backend: str) -> bool:
        return False

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        if backends:
            raise BuildError(f"{target.name} cannot run a delegate of {', '.join(backends)}.")
        kernel_sets = self._wheel.kernel_sets(kernels)
        borrowed = tuple(name for name, origin in kernel_sets.items() if origin == "cortex_m")
        needed = [name for key, name in _KERNEL_LIBRARIES.items() if key in kernel_sets.values()]
        libraries = [str(self._lib / name) for name in (*needed, _CORE)]

        # These files only pass calls on, so optimising them would cost more time than it saves.
        flags = (*firmware.header_flags(self._wheel.root / "include"), "-O0")
        extra = ["single_thread.cpp", *(["bundled_kernels.cpp"] if borrowed else [])]
        sources = firmware.runtime_sources(flags, self._wheel.fingerprint, *extra)
        return Parts(
            (*sources, *(kernel_sources(borrowed) if borrowed else ())),
            borrowed,
            (*_LINK_FLAGS, *libraries, "-Xlinker", f"-rpath={self._lib}"),
        )
