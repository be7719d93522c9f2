"""Finds target files and follows their `extends`."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import ConfigError, suggestion
from ..resources import TARGETS
from .document import Document, read_document
from .firmware import anchored
from .schema import validate
from .target import Target
from .words import split_files


def shipped_targets() -> list[str]:
    return sorted(path.stem for path in TARGETS.glob("*.yaml"))


def names_a_target(name: str) -> bool:
    """Whether a --target value is meant for this plugin rather than for another one."""
    return name.lower() in shipped_targets() or _is_path(name)


def load_target(name: str | Path, relative_to: Path | None = None) -> Target:
    """A shipped target by its name, or any other by the path of its YAML file."""
    return validate(Target, _read(_locate(str(name), relative_to or Path()), ()))


def _is_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _locate(name: str, folder: Path) -> Path:
    if _is_path(name):
        return folder / Path(name).expanduser()
    folded, known = name.strip().lower(), shipped_targets()
    if folded not in known:
        guess = f"{suggestion(folded, known)} " if get_close_matches(folded, known) else ""
        raise ConfigError(
            f"unknown target '{name}'. {guess}"
            f"Known: {', '.join(known)}; or give the path of a YAML file."
        )
    return TARGETS / f"{folded}.yaml"


def _read(path: Path, extended_by: tuple[Path, ...]) -> Document:
    document = read_document(path, verbatim={"parameters"})
    own = document.data
    own.setdefault("name", _name_from(path))
    own.setdefault("description", "")
    for key in ("sources", "kernels"):
        if files := own.get(key):
            listed = files if isinstance(files, list) else split_files(str(files))
            own[key] = [(path.parent / Path(str(one)).expanduser()).absolute() for one in listed]
    if isinstance(npu := own.get("npu"), dict) and isinstance(npu.get("vela_ini"), str):
        npu["vela_ini"] = (path.parent / Path(npu["vela_ini"]).expanduser()).absolute()

    if own.get("firmware"):
        own["firmware"] = anchored(own["firmware"], path.parent)

    parent = own.pop("extends", None)
    if parent is None:
        _refuse_runners_sizes(document, own)
        return document
    try:
        parent_path = _locate(str(parent), path.parent)
    except ConfigError as error:
        raise document.error(("extends",), str(error)) from None
    chain = (*extended_by, path.resolve())
    if parent_path.resolve() in chain:
        raise document.error(("extends",), f"'{parent}' extends this file in turn")
    if not parent_path.is_file():
        raise document.error(("extends",), f"there is no file {parent_path}")
    base = _read(parent_path, chain)
    _refuse_runners_sizes(document, merged := _merge(base.data, own))
    return Document(path, merged, base.places | document.places)


def _refuse_runners_sizes(document: Document, merged: dict[str, Any]) -> None:
    """Only where they are written, since a target with firmware may extend one that has them."""
    layout = document.data.get("layout")
    for key in ("stack", "heap") if merged.get("firmware") and isinstance(layout, dict) else ():
        if layout and layout.get(key) is not None:
            cause = f"'layout.{key}' is for the harness's runner: your firmware has its own {key}"
            raise document.error(("layout", key), cause)


def _name_from(path: Path) -> str:
    """The file's name, less what a target's name cannot hold."""
    return re.sub(r"^\W+|[^\w.+ -]", "", path.stem) or "target"


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, null removes a key, and anything else replaces."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None and key in base:
            del merged[key]
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge(base[key], value)
        else:
            merged[key] = value
    return merged
