"""The files that a user gives as `kernels`, in a call, on the command line or in a target file."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import ConfigError

KernelFiles = str | Path | Iterable[str | Path] | None

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c", ".S", ".s")
ARCHIVE_SUFFIX = ".a"


def kernel_paths(given: KernelFiles) -> tuple[Path, ...]:
    """Each once, and absolute."""
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    listed: list[object] = [] if given is None else [given] if is_one else [*given]  # type: ignore[misc]
    paths = []
    for item in listed:
        if not isinstance(item, str | os.PathLike) or item == "":
            raise ConfigError(f"kernels takes the paths of files, not {item!r:.60}")
        paths.append(Path(item).expanduser().resolve())
        if problem := kernel_problem(paths[-1]):
            raise ConfigError(f"kernels: {problem}")
    return tuple(dict.fromkeys(paths))


def kernel_problem(path: Path) -> str | None:
    if not path.exists():
        return f"there is no file {path}"
    if path.is_dir() or path.suffix in (*SOURCE_SUFFIXES, ARCHIVE_SUFFIX):
        return None
    return (
        f"{path} is not a source ({', '.join(SOURCE_SUFFIXES)}), a static library "
        f"({ARCHIVE_SUFFIX}) or a folder of headers"
    )
