"""Keys a build step on the files that its tools say they read."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..cache import Cache, digest, file_digest

_LIST = "read.json"
# The tools' dependency output leaves these out.
_OPTION_FILE = re.compile(r"(?:@|--?specs=|-fplugin=|-fprofile-use=)(.+)")
_SEARCH_FOLDER = re.compile(r"(?:-[LB]|--library-path=)?(/.+)")
_TOOLCHAIN_FILE = re.compile(
    r"(lib(c|g|m|mvec|gcc|nosys|stdc\+\+|[a-z]+san)[._-]|S?crt|ld-linux).*"
)


@dataclass(frozen=True)
class Built:
    folder: Path
    key: str
    files: str  # A digest of the files that it depends on.


def build(cache: Cache, kind: str, key: str, produce: Callable[[str, Path], list[str]]) -> Built:
    """`produce` is given the entry's key and folder, and returns the paths that it read.

    An entry that read a file which its key does not cover serves only to name that file.
    """

    def produce_and_list(full_key: str, folder: Path) -> None:
        (folder / _LIST).write_text(json.dumps(produce(full_key, folder)))

    known: set[str] = set()
    while True:
        files = digest([(path, _content(Path(path))) for path in sorted(known)])
        full_key = digest(key, files)
        folder = cache.get(kind, full_key, partial(produce_and_list, full_key))
        read = set(json.loads((folder / _LIST).read_bytes()))
        if read <= known:
            return Built(folder, full_key, files)
        known |= read


def flags_digest(flags: Iterable[str]) -> str:
    """Covers files of options, and which library a search would find first."""
    words = list(_words(flags))
    options = [Path(found[1]) for word in words if (found := _OPTION_FILE.fullmatch(word))]
    libraries = [
        sorted(path for pattern in ("*.a", "*.so", "*.ld") for path in folder.glob(pattern))
        for folder in _folders(words)
    ]
    return digest([_content(path) for path in options], libraries)


def read_by_assembler(rules: Path) -> list[str]:
    """From `as --MD`, which quotes names as make does."""
    _, _, names = _text(rules).replace("\\\n", " ").partition(": ")
    quoted = re.findall(r"(?:\\ |\S)+", names)
    paths = (name.replace("\\ ", " ").replace("$$", "$") for name in quoted)
    return [path for path in paths if Path(path).is_file()]


def read_by_linker(rules: Path, flags: Iterable[str]) -> list[str]:
    """From `ld --dependency-file`, less the toolchain's own files, for which its version stands."""
    words = list(_words(flags))
    named = {*_folders(words), *map(Path, words)}
    paths = map(Path, re.findall(r"^(/.*):$", _text(rules), re.MULTILINE))
    return [
        str(path)
        for path in paths
        if path.is_file()
        and (named & {path, path.parent} or not _TOOLCHAIN_FILE.fullmatch(path.name))
    ]


def _words(flags: Iterable[str], within: frozenset[str] = frozenset()) -> Iterator[str]:
    """Every option, with those inside `-Wl,` and the like, and those in `@file`."""
    for flag in flags:
        for word in flag.split(",")[1:] if re.match(r"-W[alp],", flag) else [flag]:
            yield word
            if word.startswith("@") and word not in within and Path(word[1:]).is_file():
                yield from _words(_split(_text(Path(word[1:]))), within | {word})


def _split(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError:  # GCC forgives a quote that is left open.
        return options.split()


def _folders(words: Iterable[str]) -> list[Path]:
    paths = (Path(found[1]) for word in words if (found := _SEARCH_FOLDER.fullmatch(word)))
    return [path for path in paths if path.is_dir()]


def _text(path: Path) -> str:
    return path.read_text(errors="surrogateescape")


def _content(path: Path) -> str | None:
    try:
        return file_digest(path)
    except OSError:
        return None
