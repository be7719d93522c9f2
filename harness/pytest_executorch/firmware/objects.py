"""Compiles each source once, keyed by content."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from .. import process
from ..cache import Cache, digest, file_digest
from ..config.target import Target
from ..errors import BuildError
from ..fault import Kind
from ..files import require_room
from ..resources import RUNNERS
from . import dependencies
from .runtime import Source
from .toolchain import Toolchain

COMPILE_SECONDS = 600

COMMON_FLAGS = (
    *("-O2", "-g1", "-Wall", "-Wextra"),
    *("-ffunction-sections", "-fdata-sections", "-ffp-contract=off"),
)
# For work on the firmware itself. A user's newer compiler may warn where ours does not.
WERROR_VARIABLE = "HIL_WERROR"
# Left out of the keys, so that a cache serves an installation in another folder.
_PATH_FLAGS = (f"-I{RUNNERS / 'include'}", f"-ffile-prefix-map={RUNNERS}=runners")
# Any other flag may bring in a header or more flags.
_PLAIN_FLAG = re.compile(r"-[DUOfgmw].*|-W[^,]*|-std=.*")
_ASSEMBLER_READS_FILES = re.compile(r"\.(incbin|include)\b", re.IGNORECASE)
_DISK_FULL = re.compile("No space left|quota exceeded|Cannot create temporary")
_ROOM_FOR_A_COMPILER = 32 << 20


@cache
def shipped_headers_digest() -> str:
    return digest(*(path.read_bytes() for path in sorted(RUNNERS.rglob("*.h"))))


_fixed_digest = cache(file_digest)  # For shipped and generated sources, which a run never edits.


def run_compiler(
    command: process.Command, what: str, cwd: Path | None = None, output: Path | None = None
) -> str:
    """Returns what the compiler printed, or raises with its first errors."""
    environment = {**os.environ, "LC_ALL": "C"}
    finished = process.run(command, timeout=COMPILE_SECONDS, cwd=cwd, env=environment)
    if finished.status is None:
        raise BuildError(f"{what} did not finish within {COMPILE_SECONDS} s")
    if finished.status != 0:
        signs = ("error", "undefined reference", "overflowed by", "No space", "multiple def")
        lines = finished.output.splitlines()
        causes = [line for line in lines if any(sign in line for sign in signs)]
        if not causes or _DISK_FULL.search(finished.output):  # A full disk loses the message too.
            require_room(what, _ROOM_FOR_A_COMPILER, output or cwd)
        causes = causes or lines[-6:]
        raise tool_failure(f"{what} failed:", causes[:6])
    return finished.output


def tool_failure(summary: str, printed: Sequence[str]) -> BuildError:
    text = "\n  ".join([summary, *printed])
    return BuildError(
        text, Kind.TOOL_FAILED, cause="".join(printed[:1]), facts={"printed": printed}
    )


class ObjectStore:
    def __init__(self, target: Target, toolchain: Toolchain, cache: Cache) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._target_flags = target.cflags
        self._has_foreign_headers = not all(map(_PLAIN_FLAG.fullmatch, target.cflags))
        self._fixed_keys: dict[tuple[Source, str, str | None], str] = {}

    def command(self, source: Source) -> list[str | Path]:
        is_c = source.path.suffix == ".c"
        compiler = self._toolchain.cc if is_c else self._toolchain.cxx
        return [compiler, *self._flags(source), *_PATH_FLAGS]

    def key(self, source: Source) -> str:
        is_ours = source.path.is_relative_to(RUNNERS) or source.fingerprint
        if is_ours and not self._has_foreign_headers:
            files = dependencies.flags_digest(self._target_flags)
            if (asked := (source, files, os.environ.get(WERROR_VARIABLE))) not in self._fixed_keys:
                self._fixed_keys[asked] = self._key_of(source, _fixed_digest(source.path))
            return self._fixed_keys[asked]
        # A user's file may include anything, so its key is what the compiler would see.
        preprocess = [*self.command(source), "-E", "-fno-working-directory", source.path]
        text = run_compiler(preprocess, f"compiling {source.path}")
        text = text or source.path.read_text(errors="replace")  # Plain assembly gives none.
        key = self._key_of(source, text)
        if not _ASSEMBLER_READS_FILES.search(text):
            return key

        def list_files(_: str, folder: Path) -> list[str]:
            rules = folder / "object.d"
            self._run(source, folder, "-Xassembler", "--MD", "-Xassembler", rules)
            return dependencies.read_by_assembler(rules)

        return dependencies.build(self._cache, "objects", key, list_files).key

    def objects(self, sources: Sequence[Source]) -> list[Path]:
        keys = [self.key(source) for source in sources]
        folders = [self._cache.find("objects", key) for key in keys]
        if None in folders:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                folders = list(pool.map(self._compile, sources, keys))
        return [folder / "object.o" for folder in folders if folder]

    def _key_of(self, source: Source, content: str) -> str:
        return digest(
            source.path.name,
            content,
            shipped_headers_digest(),
            source.fingerprint,
            self._flags(source),
            dependencies.flags_digest(self._target_flags),
            self._toolchain.version,
        )

    def _compile(self, source: Source, key: str) -> Path | None:
        return self._cache.get("objects", key, partial(self._run, source))

    def _run(self, source: Source, folder: Path, *flags: str | Path) -> None:
        command = [*self.command(source), *flags, "-c", source.path, "-o", folder / "object.o"]
        run_compiler(command, f"compiling {source.path}", output=folder)

    def _flags(self, source: Source) -> tuple[str, ...]:
        language = "-std=gnu11" if source.path.suffix == ".c" else "-std=gnu++17"
        machine = self._toolchain.machine_flags
        flags = (language, *machine, *COMMON_FLAGS, *source.flags, *self._target_flags)
        if any(map(source.path.is_relative_to, (RUNNERS, self._cache.root))):  # Or generated.
            # Last, so that a -Werror which is meant for the target's own sources stays theirs.
            return (*flags, "-Werror" if os.environ.get(WERROR_VARIABLE) == "1" else "-w")
        return flags
