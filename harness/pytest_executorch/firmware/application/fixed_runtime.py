"""The runtime of a fixed ELF, which was chosen when that was built."""

from collections.abc import Sequence
from pathlib import Path

from ...config.target import Target
from ...errors import BuildError, ConfigError
from ...pte.method import Method
from ...versions import installed, is_same_release
from ..bundled import BundledRuntime
from ..executorch import firmware
from ..runtime import Parts
from .elf import read_application


class FixedRuntime:
    fingerprint = ""

    def __init__(self, elf: Path, wanted: str | None) -> None:
        try:
            self.manifest = read_application(elf).manifest
        except BuildError as error:
            raise ConfigError(str(error)) from None
        self.name, self.description = self.manifest.runtime, self.manifest.description
        if wanted not in (None, self.name):
            raise ConfigError(f"the firmware {elf} has the {self.name} runtime, not {wanted}")
        own, compiling = self.manifest.executorch, installed("executorch")
        if own and compiling and not is_same_release(own, compiling):
            raise ConfigError(
                f"the firmware {elf} has ExecuTorch {own}, but the installed package that "
                f"compiles the programs is {compiling}: use the same release for both."
            )

    def has_backend(self, target: Target, backend: str) -> bool:
        return backend in self.manifest.backends

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        raise BuildError(f"nothing can be added to the fixed firmware of {target.name}")

    def work_bytes(self, target: Target, method: Method) -> int:
        runtime = BundledRuntime() if self.name == "bundled" else firmware
        return runtime.work_bytes(target, method)
