"""A fingerprint of the installed compiler, which notices edits to its files."""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ...cache import Cache, digest, file_digest
from ...resources import PACKAGE
from ...versions import versions
from ..graph.fingerprint import Unknowable

PACKAGES = ("torch", "torchao", "executorch")

_RELEVANT = (".py", ".so", ".dylib", ".yaml", ".fbs", ".ini", ".pkl", ".json")
_IRRELEVANT_FOLDERS = ("__pycache__", "include", "third-party", "third_party")


@functools.lru_cache(8)  # Once for a harness, by its cache: the compiler is imported only once too.
def installation_fingerprint(cache: Cache, packages: tuple[str, ...] = PACKAGES) -> str:
    folders = [PACKAGE]
    for package in packages:
        spec = importlib.util.find_spec(package)
        found = [Path(place) for place in (spec and spec.submodule_search_locations) or ()]
        if not any(folder.is_dir() for folder in found):
            raise Unknowable(f"the files of {package}")
        folders += [folder for folder in found if folder.is_dir()]
    contents = [_folder_fingerprint(folder, cache) for folder in folders]
    return digest(contents, versions(), sys.version_info[:2])


def _folder_fingerprint(folder: Path, cache: Cache) -> str:
    """By content, so a fresh install of the same wheels matches; re-read only when files change."""
    files = sorted(_files(str(folder), set()))

    def produce(entry: Path) -> None:
        start = len(str(folder))
        contents = [(path[start:], file_digest(Path(path))) for path, *_ in files]
        (entry / "digest").write_text(digest(contents))

    return (cache.get("installations", digest(files), produce) / "digest").read_text()


def _files(folder: str, followed: set[str]) -> Iterator[tuple[str, int, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _IRRELEVANT_FOLDERS:
                continue
            if entry.is_dir():
                # An editable ExecuTorch is a folder of links into its checkout.
                if entry.is_symlink():
                    destination = os.path.realpath(entry.path)
                    if destination in followed:
                        continue
                    followed.add(destination)
                yield from _files(entry.path, followed)
            elif entry.name.endswith(_RELEVANT) and entry.is_file():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
