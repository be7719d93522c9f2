"""An SDK with the wheel's headers and tiny archives: enough for everything short of linking."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pytest_executorch.firmware.executorch.wheel import installed_wheel

M55 = "-mcpu=cortex-m55 -mfloat-abi=hard"
DRIVER_HEADERS = Path(__file__).with_name("ethos_u")

TYPES = """
namespace executorch::runtime { class KernelRuntimeContext; namespace etensor { class Tensor; } }
using Context = executorch::runtime::KernelRuntimeContext;
using executorch::runtime::etensor::Tensor;
"""
_FILLER = "int filler;"
_CONTENTS = {
    "libexecutorch_core.a": _FILLER,
    "libexecutorch.a": 'const char *name = "executorch_prim::et_view.default";',
    "libkernels_util_all_deps.a": _FILLER,
    "libcmsis-nn.a": _FILLER,
    "libportable_kernels.a": TYPES
    + "namespace torch::executor::native { void relu_out(Context &, const Tensor &, Tensor &) {} }",
    "libcortex_m_kernels.a": TYPES
    + """namespace cortex_m::native {
        void minimum_out(Context &, const Tensor &, const Tensor &, Tensor &) {}
    }""",
}


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@dataclass(frozen=True)
class StandInSdk:
    root: Path

    @classmethod
    def create(cls, root: Path) -> "StandInSdk":
        sdk = cls(root)
        sdk.lib.mkdir(parents=True)
        shutil.copytree(
            installed_wheel().root / "include/executorch/runtime",
            root / "include/executorch/runtime",
        )
        sdk.set_version(installed_wheel().version)
        for name in _CONTENTS:
            sdk.build(name)
        return sdk

    @property
    def lib(self) -> Path:
        return self.root / "lib"

    def set_version(self, version: str) -> None:
        numbers = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
        text = "".join(f"#define ET_VERSION_{part} {number}\n" for part, number in numbers)
        (self.root / "include/executorch/runtime/core/version.h").write_text(text)

    def build(self, name, flags=M55, code=None, compiler="arm-none-eabi-g++", member="code.o"):
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, member)
            command = (compiler, *flags.split(), "-xc++", "-c", "-", "-o", compiled)
            run(*command, input=code or _CONTENTS.get(name, _FILLER))
            (self.lib / name).unlink(missing_ok=True)
            run("arm-none-eabi-ar", "rcs", self.lib / name, compiled)

    def add_ethos_u(self, exported_definitions: str = "") -> None:
        self.build("libexecutorch_delegate_ethos_u.a")
        self.build("libethosu_core_driver.a")
        for header in DRIVER_HEADERS.glob("*.h"):
            shutil.copy(header, self.root / "include")
        exports = self.lib / "cmake/ExecuTorch/ExecuTorchTargets.cmake"
        exports.parent.mkdir(parents=True, exist_ok=True)
        exports.write_text(f'INTERFACE_COMPILE_DEFINITIONS "{exported_definitions}"\n')

    def into_build_tree(self, source: Path) -> None:
        """Scatters the archives, and leaves only the generated header behind."""
        for index, library in enumerate(sorted(self.lib.glob("*.a"))):
            folder = self.root / "backends" / f"part{index}"
            folder.mkdir(parents=True)
            library.rename(folder / library.name)
        source.parent.mkdir(exist_ok=True)
        (self.root / "include/executorch").rename(source)
        generated = self.root / "include/executorch/runtime/core"
        generated.mkdir(parents=True)
        (source / "runtime/core/version.h").rename(generated / "version.h")
        (self.root / "CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={source}\n")
