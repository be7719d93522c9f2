"""What builds the agent's sources: their list, and files for CMake, Make and Zephyr."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ...errors import BuildError
from ..templates import render

HERE = "\0"  # Stands for the folder, until a template says what that is called.

_TEMPLATES = Path(__file__).with_name("templates")
_MAKES_HERE = "$(HIL_AGENT_FOLDER)"


def build_files(compiled: dict[str, tuple[str, ...]], libraries: list[str]) -> dict[str, str]:
    """`compiled` has each source's flags."""
    listing = [
        "# Each line is a source file and its flags, from this folder. All need -Iinclude too.",
        *(shlex.join(_relative([path, *flags])) for path, flags in compiled.items()),
        *(["# Link with:", f"# {shlex.join(libraries)}"] if libraries else []),
    ]
    values = {
        "sources": {_cmake([path]): _cmake(flags) for path, flags in compiled.items()},
        "libraries": _cmake(libraries) if libraries else "",
        "make_sources": [_for_make(path, flags) for path, flags in compiled.items()],
        "make_libraries": _in_recipe(libraries).replace("#", r"\#"),
        "has_cxx": not all(path.endswith(".c") for path in compiled),
    }
    return {"sources.txt": "\n".join(listing) + "\n"} | {
        path.relative_to(_TEMPLATES).as_posix().removesuffix(".j2"): render(path, **values)
        for path in sorted(_TEMPLATES.rglob("*.j2"))
    }


def _relative(words: Sequence[str]) -> list[str]:
    return [word.replace(f"{HERE}/", "") for word in words]


def _cmake(words: Sequence[str]) -> str:
    """One quoted argument that is a list of these."""
    for word in words:
        if ";" in word or "$<" in word or word.count("[") != word.count("]"):
            raise BuildError(f"CMake cannot take a path with ';', '$<' or a lone bracket: {word}")
    escaped = ";".join(words).translate({ord(mark): f"\\{mark}" for mark in '\\"$'})
    return f'"{escaped.replace(HERE, "${CMAKE_CURRENT_LIST_DIR}")}"'


def _for_make(path: str, flags: Sequence[str]) -> dict[str, object]:
    escaped = re.sub(r"[ #:%;*?]", r"\\\g<0>", path).replace("$", "$$")
    return {
        "path": escaped.replace(HERE, _MAKES_HERE),
        "object": re.sub(r"[^\w.-]", "_", Path(path).stem),
        "arguments": _in_recipe([*flags, "-c", path]),
        "is_c": path.endswith(".c"),
    }


def _in_recipe(words: Sequence[str]) -> str:
    return shlex.join(words).replace("$", "$$").replace(HERE, _MAKES_HERE)
