"""The agent as files for a user's build."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...cache import digest, file_digest
from ...config.target import Target
from ...resources import RUNNERS
from ..builder import firmware_version
from ..bundled import FOLDER as BUNDLED
from ..custom.runtime import CustomRuntime, registered, sdk_of
from ..executorch.firmware import FOLDER as EXECUTORCH
from ..runtime import Runtime, Source
from ..select import libraries_digest
from ..templates import render
from .build_files import HERE, build_files
from .manifest import Manifest, release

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
_IMAGE = "hil_image.c"


def agent_sources(
    target: Target,
    runtime: Runtime,
    kernels: Sequence[str],
    backends: Sequence[str],
    program: bytes = b"",
) -> dict[str, str]:
    """By their paths in the folder. `program` goes into flash."""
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
        firmware=firmware_version(runtime.name),
        executorch=sdk.version if (sdk := sdk_of(runtime)) else "",
        libraries=libraries_digest(runtime),
        can_list_programs=True,
    )
    files[_IMAGE] = render(
        RUNNERS / "image.c.j2",
        identity=bytes.fromhex(manifest.identity),
        program=program,
        manifest=manifest.text,
        kernels=parts.bundled_kernels,
    )
    compiled = {f"{HERE}/{_IMAGE}": _FLAGS} | {
        f"{HERE}/{copied[one.path]}" if _is_ours(one) else str(one.path): (
            *_FLAGS,
            *(_BUNDLED_FLAGS if one.path.is_relative_to(BUNDLED) else ()),
            *(flag.replace(str(RUNNERS), HERE) for flag in one.flags),
        )
        for one in sources
    }
    return files | build_files(compiled, libraries)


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
    """A build may put all objects in one folder, so a source's name is unlike any other."""
    place = (
        path.relative_to(RUNNERS) if path.is_relative_to(RUNNERS) else Path("generated", path.name)
    )
    name = place.name if place.suffix == ".h" else f"hil_{place.parent.name}_{place.name}"
    return place.with_name(name).as_posix()
