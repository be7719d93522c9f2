"""Reads and updates the baseline's YAML file."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any

import yaml

from ...config.document import Document, DocumentError, OverLimit, decode, read_document
from ...config.schema import validate
from ...errors import ConfigError
from ...files import (
    ALREADY_CHECKED,
    cannot,
    naming_a_full_disk,
    require_replaceable,
    write_atomically,
)
from ...locks import take_lock
from ..thresholds import Thresholds
from .baseline import FORMAT, Baseline, Record
from .schema import Entry

MAX_BYTES = 32 << 20
MAX_VALUES = 1_000_000

_VERBATIM = ("tests", "calls", "cost_by_operator", "recorded", "layers")
_LAST_KEYS = (["tests", "end"], ["tests"])
_LOCK_WAIT_SECONDS = 600
_NEVER_WRAP = 1 << 20
_SafeDumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_NEEDS_END = "needs_end: true  # Its last line shows that the file is whole.\n"
_END = "end: true\n"
_INTRODUCTION = """\
# The baseline of pytest-executorch. --hil-update-baseline rewrites what is under `tests`.
# A threshold is how much worse a metric may get: an amount (0.5, 1K), a share (2%), auto or off.
"""


class _OneLine(dict[str, Any]):
    """A layer's figures, so that a review shows one changed line for each changed layer."""


class _Dumper(_SafeDumper):  # type: ignore[misc]
    pass


_Dumper.add_representer(
    _OneLine, lambda dumper, one: dumper.represent_mapping("tag:yaml.org,2002:map", one, True)
)


def load_baseline(path: Path) -> Baseline:
    return validate(Baseline, _read(path))


def update_baseline(path: Path, entries: Iterable[Entry], without: Collection[str] = ()) -> None:
    """Reads the file afresh, since another run or an editor may have changed it meanwhile."""
    require_replaceable(path, ALREADY_CHECKED)
    with _locked(path.parent):
        document = _read(path) if path.exists() else None
        baseline = validate(Baseline, document) if document else Baseline(format=FORMAT)
        head = (document and _own_head(document)) or _head(baseline.thresholds)
        tests = {
            nodeid: [_as_written(record) for record in records]
            for nodeid, records in baseline.updated(entries, without).tests.items()
        }
        body = yaml.dump({"tests": tests}, Dumper=_Dumper, sort_keys=False, width=_NEVER_WRAP)
        text = head + body + _END
        _require_readable(path, text)
        write_atomically(path, text, ALREADY_CHECKED)


def _as_written(record: Record) -> dict[str, Any]:
    data = record.model_dump(mode="json", exclude_defaults=True)
    for check in data["checks"]:
        if "layers" in check:
            check["layers"] = {key: _OneLine(one) for key, one in check["layers"].items()}
    return data


def _require_readable(path: Path, text: str) -> None:
    with naming_a_full_disk(f"updating {path}"), tempfile.NamedTemporaryFile() as draft:
        draft.write(text.encode(errors="backslashreplace"))
        draft.flush()
        try:
            load_baseline(Path(draft.name))
        except DocumentError as error:
            is_too_big = isinstance(error, OverLimit)
            advice = " Give each part of the suite its own baseline." if is_too_big else ""
            raise ConfigError(
                f"{path} was left as it was, since the update could not be read back: "
                f"{error.cause}.{advice}"
            ) from None


def _read(path: Path) -> Document:
    document = read_document(path, verbatim=_VERBATIM, max_bytes=MAX_BYTES, max_values=MAX_VALUES)
    found = document.data.get("format")
    if found is None:
        raise document.error((), f"not a baseline: it has no line 'format: {FORMAT}'")
    if found != str(FORMAT):
        cause = f"baseline format {found}, but this version reads {FORMAT}"
        raise document.error(("format",), f"{cause}. Upgrade pytest-executorch.")
    if "needs_end" in document.data and document.data.get("end") is None:
        raise ConfigError(
            f"{path} is cut short: it lacks its last line, '{_END.strip()}'. "
            "Restore it, or delete it and record it again."
        )
    return document


def _head(thresholds: Thresholds) -> str:
    lines = "".join(f"  {metric}: {threshold.text}\n" for metric, threshold in thresholds)
    return f"{_INTRODUCTION}{_NEEDS_END}format: {FORMAT}\nthresholds:\n{lines}"


def _own_head(document: Document) -> str | None:
    """The text above `tests`, comments and all, if every other key is in it."""
    if list(dropwhile(lambda key: key != "tests", document.data)) not in _LAST_KEYS:
        return None
    index, first = (document.places[key,][1] - 1 for key in ("tests", "format"))
    with suppress(OSError, yaml.YAMLError, IndexError):
        lines = decode(document.path.read_bytes()).splitlines()
        if lines[index].lower().startswith("tests:") and lines[index - 1].strip()[-1:] != ",":
            head = [f"{line}\n" for line in lines[:index]]
            if "needs_end" not in document.data:  # Above `format`, without which nothing loads.
                head.insert(first, _NEEDS_END)
            return "".join(head)
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks the folder itself, which leaves no lock file in the user's repository."""
    with cannot(f"write in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not take_lock(descriptor, _LOCK_WAIT_SECONDS):
            raise ConfigError(f"another process has kept {folder} locked for too long")
        yield
    finally:
        os.close(descriptor)
