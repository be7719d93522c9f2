"""Compiles each source once, keyed by content."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .. import process
from ..cache import Cache, digest, file_digest
from ..config.target import Target
from ..errors import BuildError
from ..resources import RUNNERS
from .runtime import Source
from .toolchain import Toolchain

COMPILE_SECONDS = 600

COMMON_FLAGS = (
    *("-O2", "-g1", "-Wall", "-Wextra", "-Werror"),
    *("-ffunction-sections", "-fdata-sections", "-ffp-contract=off"),
)
# Left out of the keys, so that a cache serves an installation in another folder.
_PATH_FLAGS = (f"-I{RUNNERS / 'include'}", f"-ffile-prefix-map={RUNNERS}=runners")


@cache
def shipped_headers_digest() -> str:
    return digest(*(path.read_bytes() for path in sorted(RUNNERS.rglob("*.h"))))


_fixed_digest = cache(file_digest)  # For shipped and generated sources, which a run never edits.


def run_compiler(command: process.Command, what: str, cwd: Path | None = None) -> str:
    """Returns the compiler's output, or raises with its first errors."""
    environment = {**os.environ, "LC_ALL": "C"}
    finished = process.run(command, timeout=COMPILE_SECONDS, cwd=cwd, env=environment)
    if finished.status is None:
        raise BuildError(f"{what} did not finish within {COMPILE_SECONDS} s")
    if finished.status != 0:
        signs = ("error", "undefined reference", "overflowed by", "No space", "multiple def")
        lines = finished.output.splitlines()
        causes = [line for line in lines if any(sign in line for sign in signs)] or lines[-6:]
        raise BuildError(f"{what} failed:\n" + "\n".join(f"  {line}" for line in causes[:6]))
    return finished.output


class ObjectStore:
    def __init__(self, target: Target, toolchain: Toolchain, cache: Cache) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._target_flags = target.cflags
        self._has_foreign_headers = any(flag.startswith(("-I", "-i")) for flag in target.cflags)

    def command(self, source: Source) -> list[str | Path]:
        is_c = source.path.suffix == ".c"
        compiler = self._toolchain.cc if is_c else self._toolchain.cxx
        return [compiler, *self._flags(source), *_PATH_FLAGS]

    def key(self, source: Source) -> str:
        is_ours = source.path.is_relative_to(RUNNERS) or source.fingerprint
        if is_ours and not self._has_foreign_headers:
            content = _fixed_digest(source.path)
        else:
            # A user's file may include anything, so its key is what the compiler would see.
            preprocess = [*self.command(source), "-E", "-fno-working-directory", source.path]
            content = run_compiler(preprocess, f"compiling {source.path}")
        return digest(
            source.path.name,
            content,
            shipped_headers_digest(),
            source.fingerprint,
            self._flags(source),
            self._toolchain.version,
        )

    def objects(self, sources: Sequence[Source]) -> list[Path]:
        keys = [self.key(source) for source in sources]
        folders = [self._cache.find("objects", key) for key in keys]
        if None in folders:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                folders = list(pool.map(self._compile, sources, keys))
        return [folder / "object.o" for folder in folders if folder]

    def _compile(self, source: Source, key: str) -> Path | None:
        def produce(folder: Path) -> None:
            command = [*self.command(source), "-c", source.path, "-o", folder / "object.o"]
            run_compiler(command, f"compiling {source.path}")

        return self._cache.get("objects", key, produce)

    def _flags(self, source: Source) -> tuple[str, ...]:
        language = "-std=gnu11" if source.path.suffix == ".c" else "-std=gnu++17"
        machine = self._toolchain.machine_flags
        return (language, *machine, *COMMON_FLAGS, *source.flags, *self._target_flags)
