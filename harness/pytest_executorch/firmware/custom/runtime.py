"""A runtime with a user's kernels, which come before its own."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...cache import Cache
from ...config.target import Target
from ...errors import BuildError
from ...fault import Kind
from ...pte.method import Method, is_primitive
from ...text import listed
from ..executorch import firmware
from ..executorch.sdk import CORE, KERNEL_LIBRARIES, Sdk
from ..executorch.sdk_runtime import SdkRuntime
from ..executorch.wheel import installed_wheel, is_foreign
from ..runtime import Parts, Runtime, Source
from .files import KernelFile, prepare

_SHOWN_NAMES = 8


def needs_an_sdk(target: str, operators: Iterable[str]) -> str:
    return (
        f"{target} needs ExecuTorch's libraries (--executorch-sdk) to link your kernel for "
        f"{', '.join(operators)}"
    )


def with_kernels(runtime: Runtime, paths: Sequence[Path], cache: Cache) -> Runtime:
    """They join any that it has."""
    if isinstance(runtime, CustomRuntime):
        paths, runtime = (*runtime.paths, *paths), runtime.base
    unique = tuple(dict.fromkeys(path.resolve() for path in paths))
    return CustomRuntime(runtime, unique, cache) if unique else runtime


def base_of(runtime: Runtime) -> Runtime:
    return runtime.base if isinstance(runtime, CustomRuntime) else runtime


def sdk_of(runtime: Runtime) -> Sdk | None:
    return base.sdk if isinstance(base := base_of(runtime), SdkRuntime) else None


@dataclass
class CustomRuntime:
    """It remembers nothing about the files, which may be edited between two calls."""

    base: Runtime
    paths: tuple[Path, ...]
    cache: Cache

    def __post_init__(self) -> None:
        self.name, self.description = self.base.name, self.base.description

    @property
    def fingerprint(self) -> str:
        return self.base.fingerprint

    def has_backend(self, target: Target, backend: str) -> bool:
        return self.base.has_backend(target, backend)

    def work_bytes(self, target: Target, method: Method) -> int:
        return self.base.work_bytes(target, method)

    def files(self, target: Target) -> list[KernelFile]:
        return prepare(self.paths, target, self._include, self.cache)

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        """A program that calls none of their operators gets an image without the files."""
        files = self.files(target)
        custom = registered(files, kernels)
        if custom and self.name == "bundled":
            raise BuildError(f"{needs_an_sdk(target.name, custom)}.", Kind.NO_KERNEL, custom)
        parts = self.base.parts(target, [name for name in kernels if name not in custom], backends)
        if not custom:
            return parts
        sources = [file.linked for file in files if isinstance(file.linked, Source)]
        libraries = [file for file in files if isinstance(file.linked, Path)]
        # Nothing calls the code that registers a kernel, so the linker would leave it out.
        whole = [str(file.linked) for file in libraries if file.contents.names]
        searched = [str(file.linked) for file in libraries if not file.contents.names]
        searched += _kernel_libraries(sdk) if (sdk := sdk_of(self)) else ()
        return replace(
            parts,
            sources=(*parts.sources, *sources, *(self._overrides(files) if target.native else ())),
            link_flags=(
                *(("-Wl,--whole-archive", *whole, "-Wl,--no-whole-archive") if whole else ()),
                *parts.link_flags,
                *(("-Wl,--start-group", *searched, "-Wl,--end-group") if searched else ()),
            ),
        )

    @property
    def _include(self) -> Path:
        return sdk.include if (sdk := sdk_of(self)) else installed_wheel().root / "include"

    def _overrides(self, files: Sequence[KernelFile]) -> list[Source]:
        """The wheel's libraries register all that they have, whatever the program calls."""
        names = sorted({name for file in files for name in file.contents.names})
        if not (quoted := ",".join(f'"{name}"' for name in names if not is_foreign(name))):
            return []
        flags = (*firmware.header_flags(self._include), "-O0", f"-DHIL_OVERRIDDEN={quoted}")
        return [Source(firmware.FOLDER / "overrides.cpp", flags, installed_wheel().fingerprint)]


def registered(files: Sequence[KernelFile], operators: Sequence[str]) -> dict[str, Path]:
    """The file of each of these operators that has one. Raises if one has no kernel anywhere."""
    found: dict[str, KernelFile] = {}
    for file in files:
        for name in (name for name in file.contents.names if "." in name or name in operators):
            if is_primitive(name):
                text = f"{file.path} registers {name}, which is part of the executor."
                raise BuildError(text, operators=[name])
            first = found.setdefault(name, file)
            if first is not file and not (first.contents.has_keys or file.contents.has_keys):
                text = f"both {first.path} and {file.path} register {name}: give one."
                raise BuildError(text, operators=[name])
    others = [name for name in operators if name not in found]
    if missing := [name for name in others if is_foreign(name)]:
        near = difflib.get_close_matches(missing[0], found, n=1, cutoff=0.8)
        hint = f" The program needs the name {missing[0]}, not {near[0]}." if near else ""
        hint = "" if near and near[0] in operators else hint
        raise BuildError(
            f"no given kernel registers {', '.join(missing)}. {describe_files(files)}{hint}",
            Kind.NO_KERNEL,
            missing,
        )
    installed_wheel().kernel_sets(others)
    return {name: found[name].path for name in operators if name in found}


def describe_files(files: Sequence[KernelFile]) -> str:
    """What they register, in sentences."""
    sentences = []
    for file in files:
        if names := [name for name in file.contents.names if "." in name]:
            sentences.append(f"{file.path.name} registers {listed(names, _SHOWN_NAMES)}.")
    if not files:
        return "A folder is only searched for headers: list the sources too."
    return " ".join(sentences) or (
        f"Nothing in {', '.join(file.path.name for file in files)} names an operator to "
        "EXECUTORCH_LIBRARY or register_kernels."
    )


def _kernel_libraries(sdk: Sdk) -> list[str]:
    """A kernel may call ExecuTorch's own kernels, their utilities and CMSIS-NN."""
    names = {CORE}.union(*KERNEL_LIBRARIES.values())
    return [str(path) for name, path in sdk.libraries.items() if name in names]
