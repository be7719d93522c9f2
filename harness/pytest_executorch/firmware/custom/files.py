"""Makes each of a user's files ready for one target's linker."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from ...cache import Cache, file_digest
from ...config.kernel_files import ARCHIVE_SUFFIX, SOURCE_SUFFIXES
from ...config.target import Target
from ...errors import BuildError
from ...files import cannot
from ...progress import announce
from ..executorch.firmware import header_flags
from ..executorch.processor import Processor
from ..executorch.wheel import installed_wheel
from ..objects import ObjectStore
from ..runtime import Source
from ..toolchain import find_toolchain
from .contents import KernelContents, read_contents

# The user's warnings are not ours to judge. The last keeps the names readable under their -flto.
_FLAGS = ("-w", "-g", "-ffat-lto-objects")
_FAMILIES = ("scalar", "DSP", "Helium")  # Each runs the code of those before.


@dataclass(frozen=True)
class KernelFile:
    path: Path  # As the user gave it.
    linked: Source | Path  # A library is a copy, whose path changes with its content.
    contents: KernelContents


def prepare(paths: Sequence[Path], target: Target, include: Path, cache: Cache) -> list[KernelFile]:
    """`include` holds ExecuTorch's headers."""
    folders = [f"-I{path}" for path in paths if path.is_dir()]
    files = [path for path in paths if not path.is_dir()]
    flags = (*folders, *header_flags(include), *_FLAGS)
    # With no fingerprint, a source is keyed on all that it includes.
    sources = [Source(path, flags) for path in files if path.suffix in SOURCE_SUFFIXES]
    try:
        with announce(f"compiling your kernels for {target.name}"):
            objects = ObjectStore(target, find_toolchain(target), cache).objects(sources)
    except BuildError as error:
        fault = replace(error.fault, summary=f"for {target.name}, {error.fault.summary}")
        if any("No such file or directory" in line for line in fault.facts.get("printed", ())):
            fault = fault.with_hints("List the header's folder among the kernels.")
        raise BuildError(fault) from None
    compiled = [
        KernelFile(source.path, source, read_contents(code, source.path, cache))
        for source, code in zip(sources, objects, strict=True)
    ]
    return compiled + [_library(p, target, cache) for p in files if p.suffix == ARCHIVE_SUFFIX]


def _library(path: Path, target: Target, cache: Cache) -> KernelFile:
    with cannot(f"read {path}", BuildError):
        key = file_digest(path)
    contents = read_contents(path, path, cache)
    _require_processor(path, contents, target)
    folder = cache.get("kernel-libraries", key, lambda to: shutil.copyfile(path, to / "kernels.a"))
    return KernelFile(path, folder / "kernels.a", contents)


def _require_processor(library: Path, contents: KernelContents, target: Target) -> None:
    machine, wanted = "ARM", Processor.of_target(target)
    if target.native:
        with (installed_wheel().root / "lib" / "libexecutorch.so").open("rb") as stream:
            machine = ELFFile(stream).get_machine_arch()
    built_for = " and ".join(one for one in contents.machines if one != machine)
    if not built_for and not target.native:
        found = Processor.of_library(library)
        is_lesser = _FAMILIES.index(found.family) <= _FAMILIES.index(wanted.family)
        suits = is_lesser and replace(found, family=wanted.family).runs_on(wanted)
        built_for = "" if suits else str(found)
    if built_for:
        needed = f"this {machine} computer" if target.native else f"a {wanted}"
        raise BuildError(f"{library} was built for {built_for}, but {target.name} is {needed}.")
