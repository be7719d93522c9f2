"""The agent as files for a user's build: sources, their list, a CMake target, a Zephyr module."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...cache import digest, file_digest
from ...config.target import Target
from ...errors import BuildError
from ...resources import RUNNERS
from ..bundled import FOLDER as BUNDLED
from ..custom.runtime import CustomRuntime, registered
from ..executorch.firmware import FOLDER as EXECUTORCH
from ..runtime import Runtime, Source
from ..templates import render
from .manifest import Manifest, release

_TEMPLATES = Path(__file__).with_name("templates")
# The application owns ExecuTorch's platform layer, the C library and the NPU's start.
_ONLY_IN_OUR_RUNNER = [
    EXECUTORCH / name for name in ("platform.cpp", "bare_metal.cpp", "ethos_u.cpp")
]
_PORT = ("ports/application.c", "ports/pools.c")
_PIPES = ("ports/links/semihosting.c", "ports/rtt/rtt.c")
# Fused multiplications would round otherwise than the reference does. And the user's build may turn
# on any warning, which is no reason to stop it.
_FLAGS = ("-ffp-contract=off", "-Wno-error", "-ffunction-sections", "-fdata-sections")
# As in our runner. With -Os for Helium, GCC 12 writes conversions that binutils 2.40 refuses.
_BUNDLED_FLAGS = ("-O2",)
_HERE = "\0"  # Stands for the folder, until a template says what that is called.


def agent_sources(
    target: Target, runtime: Runtime, kernels: Sequence[str], backends: Sequence[str]
) -> dict[str, str]:
    """By their paths in the folder."""
    parts = runtime.parts(target, kernels, backends)
    sources = [*map(Source, _own_sources()), *parts.sources]
    for platform in [source for source in sources if source.path == _ONLY_IN_OUR_RUNNER[0]]:
        sources.append(
            Source(EXECUTORCH / "platform_hooks.cpp", platform.flags, platform.fingerprint)
        )
    sources = [source for source in sources if source.path not in _ONLY_IN_OUR_RUNNER]
    libraries = [flag for flag in parts.link_flags if not flag.startswith("-Wl,--wrap")]

    copied = {path: _name(path) for path in _headers(runtime.name)}
    copied |= {one.path: _name(one.path) for one in sources if _is_ours(one)}
    files = {name: path.read_text(encoding="utf-8") for path, name in copied.items()}
    manifest = Manifest(
        release=release(),
        identity=digest(files, kernels, runtime.fingerprint, libraries),
        runtime=runtime.name,
        description=runtime.description,
        operators=tuple(kernels),
        backends=tuple(backends),
        custom=(custom := custom_operators(runtime, target, kernels)),
        kernel_files=kernel_digests(runtime) if custom else (),
    )
    files["image.c"] = render(
        RUNNERS / "image.c.j2",
        identity=bytes.fromhex(manifest.identity),
        has_program=False,
        manifest=manifest.text,
        kernels=parts.bundled_kernels,
    )
    compiled = {f"{_HERE}/image.c": _FLAGS} | {
        f"{_HERE}/{copied[one.path]}" if _is_ours(one) else str(one.path): (
            *_FLAGS,
            *(_BUNDLED_FLAGS if one.path.is_relative_to(BUNDLED) else ()),
            *(flag.replace(str(RUNNERS), _HERE) for flag in one.flags),
        )
        for one in sources
    }
    return files | _build_files(compiled, libraries)


def kernel_digests(runtime: Runtime) -> tuple[str, ...]:
    paths = runtime.paths if isinstance(runtime, CustomRuntime) else ()
    return tuple(file_digest(path) for path in paths if path.is_file())


def custom_operators(runtime: Runtime, target: Target, kernels: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(runtime, CustomRuntime):
        return ()
    return tuple(registered(runtime.files(target), kernels))


def _own_sources() -> list[Path]:
    return [*sorted(RUNNERS.glob("agent/*.c")), *(RUNNERS / name for name in (*_PORT, *_PIPES))]


def _headers(runtime: str) -> Iterator[Path]:
    for folder in ("include", "agent", f"runtimes/{runtime}"):
        yield from sorted((RUNNERS / folder).rglob("*.h"))


def _is_ours(source: Source) -> bool:
    """Shipped or generated. A user's own file is compiled where it is, beside its headers."""
    return source.path.is_relative_to(RUNNERS) or bool(source.fingerprint)


def _name(path: Path) -> str:
    is_shipped = path.is_relative_to(RUNNERS)
    return path.relative_to(RUNNERS).as_posix() if is_shipped else f"generated/{path.name}"


def _build_files(compiled: dict[str, tuple[str, ...]], libraries: list[str]) -> dict[str, str]:
    listing = [
        "# Each line is a source file and its flags, from this folder. All need -Iinclude too.",
        *(shlex.join(_relative([path, *flags])) for path, flags in compiled.items()),
        *(["# Link with:", f"# {shlex.join(libraries)}"] if libraries else []),
    ]
    values = {
        "sources": {_cmake([path]): _cmake(flags) for path, flags in compiled.items()},
        "libraries": _cmake(libraries) if libraries else "",
        "has_cxx": not all(path.endswith(".c") for path in compiled),
    }
    return {"sources.txt": "\n".join(listing) + "\n"} | {
        path.relative_to(_TEMPLATES).as_posix().removesuffix(".j2"): render(path, **values)
        for path in sorted(_TEMPLATES.rglob("*.j2"))
    }


def _relative(words: Sequence[str]) -> list[str]:
    return [word.replace(f"{_HERE}/", "") for word in words]


def _cmake(words: Sequence[str]) -> str:
    """One quoted argument that is a list of these."""
    for word in words:
        if ";" in word or "$<" in word or word.count("[") != word.count("]"):
            raise BuildError(f"CMake cannot take a path with ';', '$<' or a lone bracket: {word}")
    escaped = ";".join(words).translate({ord(mark): f"\\{mark}" for mark in '\\"$'})
    return f'"{escaped.replace(_HERE, "${CMAKE_CURRENT_LIST_DIR}")}"'
