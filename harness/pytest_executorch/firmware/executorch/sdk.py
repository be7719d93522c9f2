"""A user's ExecuTorch libraries: install prefixes, or the trees that built them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import ConfigError
from .npu_driver import NpuDriver
from .processor import Processor
from .wheel import KernelSet

CORE = "libexecutorch_core.a"
PRIMITIVES = "libexecutorch.a"
KERNEL_UTILITIES = "libkernels_util_all_deps.a"
ETHOS_U_DELEGATE = "libexecutorch_delegate_ethos_u.a"
ETHOS_U_DRIVER = "libethosu_core_driver.a"
# The first of each holds the kernels themselves.
KERNEL_LIBRARIES: dict[KernelSet, tuple[str, ...]] = {
    "portable": ("libportable_kernels.a", KERNEL_UTILITIES),
    "quantized": ("libquantized_kernels.a", KERNEL_UTILITIES),
    "cortex_m": ("libcortex_m_kernels.a", "libcmsis-nn.a", KERNEL_UTILITIES),
}
_LIBRARIES = {CORE, PRIMITIVES, ETHOS_U_DELEGATE, ETHOS_U_DRIVER}.union(*KERNEL_LIBRARIES.values())

BUILD_LIBRARIES = "`backends/arm/scripts/build_executorch.sh`"

_INSTALLED_IN = ("lib", "lib64")
_PROOF_OF_HEADERS = "executorch/runtime/executor/method.h"
_VERSION_HEADER = "include/executorch/runtime/core/version.h"


@dataclass(frozen=True)
class SdkFolder:
    """One folder that the user gave. It may hold no more than the Ethos-U's parts."""

    root: Path
    libraries: dict[str, Path]  # Those of use to a runner, by file name.
    cmake_cache: dict[str, str]  # Empty for an install prefix.

    @property
    def is_whole(self) -> bool:
        return {CORE, PRIMITIVES} <= self.libraries.keys()

    @property
    def driver(self) -> NpuDriver | None:
        library = self.libraries.get(ETHOS_U_DRIVER)
        return NpuDriver(self.root, library, self.cmake_cache) if library else None

    @property
    def processor(self) -> Processor:
        names = (CORE, ETHOS_U_DRIVER, ETHOS_U_DELEGATE)
        return Processor.of_library(next(filter(None, map(self.libraries.get, names))))

    def incompleteness(self) -> ConfigError:
        name = PRIMITIVES if CORE in self.libraries else CORE
        return ConfigError(
            f"{self.root} has no {name}: an ExecuTorch SDK is an install prefix with its "
            f"libraries in lib/, or a finished CMake build tree. ExecuTorch's {BUILD_LIBRARIES} "
            "leaves one in arm_test/cmake-out, and --executorch-sdk can be repeated."
        )


@dataclass(frozen=True)
class Sdk:
    root: Path
    libraries: dict[str, Path]
    include: Path  # The folder that holds executorch/.
    version: str
    processor: Processor
    driver: NpuDriver | None = None
    lenders: tuple[Path, ...] = ()  # The other folders that its Ethos-U parts come from.

    @classmethod
    def of(cls, folder: SdkFolder) -> "Sdk":
        if not folder.is_whole:
            raise folder.incompleteness()
        root, cmake_cache = folder.root, folder.cmake_cache
        return cls(
            root=root,
            libraries=folder.libraries,
            include=_find_headers(root, cmake_cache),
            version=_read_version(root, cmake_cache),
            processor=folder.processor,
            driver=folder.driver,
        )


def read_folder(directory: Path) -> SdkFolder:
    root = directory.expanduser().absolute()
    if not root.is_dir():
        raise ConfigError(f"the ExecuTorch SDK {root} is not a directory.")
    cmake_cache = _read_cmake_cache(root / "CMakeCache.txt")
    folder = SdkFolder(root, _find_libraries(root, is_build_tree=bool(cmake_cache)), cmake_cache)
    if not (folder.is_whole or {ETHOS_U_DRIVER, ETHOS_U_DELEGATE} & folder.libraries.keys()):
        raise folder.incompleteness()
    return folder


def _read_cmake_cache(path: Path) -> dict[str, str]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))


def _find_libraries(root: Path, is_build_tree: bool) -> dict[str, Path]:
    installed = [root / folder / name for folder in _INSTALLED_IN for name in _LIBRARIES]
    built = []
    for folder, subfolders, files in os.walk(root) if is_build_tree else ():
        subfolders[:] = sorted(set(subfolders) - {"CMakeFiles", "include", *_INSTALLED_IN})
        built += [Path(folder, name) for name in _LIBRARIES.intersection(files)]
    # Upstream installs into its build tree, where lib/ then goes stale as the user rebuilds.
    found: dict[str, Path] = {}
    for path in [*sorted(built, key=lambda path: len(path.parts)), *installed]:
        if path.is_file():
            found.setdefault(path.name, path)
    return dict(sorted(found.items()))


def _source_tree(cmake_cache: dict[str, str]) -> Path | None:
    # They differ when ExecuTorch was built as part of another project.
    named = cmake_cache.get("executorch_SOURCE_DIR") or cmake_cache.get("CMAKE_HOME_DIRECTORY")
    return Path(named) if named else None


def _find_headers(root: Path, cmake_cache: dict[str, str]) -> Path:
    source = _source_tree(cmake_cache)
    candidates = [root / "include"]
    if source:
        candidates.insert(0, source.parent if source.name == "executorch" else source / "src")
    for folder in candidates:
        if (folder / _PROOF_OF_HEADERS).is_file():
            return folder
    if source:
        raise ConfigError(
            f"the build tree {root} needs the headers of the source tree it was made from, "
            f"and {source} no longer has them."
        )
    raise ConfigError(f"the ExecuTorch SDK {root} has no headers in include/executorch.")


def _read_version(root: Path, cmake_cache: dict[str, str]) -> str:
    subproject = Path(cmake_cache.get("executorch_BINARY_DIR", root))
    for header in (root / _VERSION_HEADER, subproject / _VERSION_HEADER):
        text = header.read_text(errors="replace") if header.is_file() else ""
        if numbers := re.findall(r"#define ET_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text):
            return ".".join(numbers)
    raise ConfigError(
        f"the ExecuTorch SDK {root} has no {_VERSION_HEADER}, so it is incomplete or too old: "
        "build it from the release of the installed executorch package."
    )
