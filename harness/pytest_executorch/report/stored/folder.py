"""Reads and writes a report's folder: the three reports and the failure bundles."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from ...errors import ConfigError
from ...files import below, remove_if_ours, require_replaceable, write_atomically
from ...locks import sole_writer
from ...pte.containers import read_file
from ..markdown import render_markdown
from ..page import render_page
from .bundle import BUNDLE_MARK
from .schema import BUNDLE_PATTERN, FORMAT, Entry, Report, first_problem

MAX_BYTES = 256 << 20
REPRODUCER_MARK = rb"# A model that fails at the stage '"

_JSON, _MARKDOWN, _PAGE = "report.json", "report.md", "report.html"
_MARKS = {
    _JSON: rb'\{\s*"format": ?\d+,\s*"complete":',
    _MARKDOWN: rb"## ExecuTorch on Cortex-M: ",
    _PAGE: rb"<!doctype html>.*<title>ExecuTorch on Cortex-M: ",
}


def write_report(report: Report, folder: Path) -> None:
    data = json.dumps(report.model_dump(), indent=1) + "\n"
    texts = {_JSON: data, _MARKDOWN: render_markdown(report), _PAGE: render_page(report)}
    for name, text in texts.items():
        write_atomically(folder / name, text, _MARKS[name])
    wanted = {check.bundle for entry in report.tests for check in entry.checks}
    # Those of earlier runs, and of attempts that were rerun.
    for path in below(folder, "bundles").glob("*.zip"):
        name = f"bundles/{path.name}"
        if re.fullmatch(BUNDLE_PATTERN, name) and name not in wanted:
            with suppress(ConfigError):
                remove_if_ours(path, BUNDLE_MARK)


@contextmanager
def claimed(folder: Path, inputs: Sequence[Path] = ()) -> Iterator[None]:
    """Keeps other runs out, and withdraws the last report, so that a failure leaves no verdict.

    The bundles stay until the next report is written, since a test may be replaying one.
    """
    for name, mark in _MARKS.items() if inputs else ():
        require_replaceable(folder / name, mark, inputs)
    with sole_writer(folder):
        for name, mark in _MARKS.items():
            remove_if_ours(folder / name, mark)
        for name, mark in _MARKS.items():
            require_replaceable(folder / name, mark)
        below(folder, "bundles")
        yield


def remove_reproducers(folder: Path) -> None:
    """An earlier run's, whose report is gone too. A reproducer saves its .pte when it is run."""
    marks = {".py": REPRODUCER_MARK, ".zip": BUNDLE_MARK, ".pte": rb".{4}ET12"}
    for path in below(folder.parent, folder.name).glob("*"):
        if re.fullmatch(r"repro_\w*_[0-9a-f]{12}", path.stem) and path.suffix in marks:
            remove_if_ours(path, marks[path.suffix])


def report_file(place: Path) -> Path:
    return place / _JSON if place.is_dir() else place


def report_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:  # A device has no size, and may never end.
            size = path.stat().st_size
            raw = b"" if size > MAX_BYTES else stream.read((size or MAX_BYTES) + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if max(size, len(raw)) > MAX_BYTES:
        raise ConfigError(f"{path}: the file is larger than the limit of {MAX_BYTES:,} bytes")
    return raw


def read_report(place: Path) -> Report:
    """`place` is a report.json, or its folder."""
    path = report_file(place)
    try:
        data = json.loads(report_bytes(path))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a report.json, or is truncated: {error}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise ConfigError(f"{path} is not a report.json: it has no 'format' number")
    if data["format"] != FORMAT:
        raise ConfigError(
            f"{path} has report format {data['format']}, and this version reads {FORMAT}. "
            "Upgrade pytest-executorch."
        )
    try:
        return Report.model_validate(data)
    except ValidationError as error:
        raise ConfigError(f"{path} is damaged {first_problem(error)}") from None


def bundle_name(entry: Entry, number: int) -> str:
    """Safe on any file system whatever the test id holds, and different for every check."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", entry.nodeid.partition("::")[2]).strip("-")[:60]
    digest = hashlib.sha256(ascii((entry.nodeid, *entry.bench, number)).encode()).hexdigest()
    return f"bundles/{readable or 'test'}-{digest[:12]}.zip"


def copy_bundles(report: Report, source: Path, destination: Path) -> None:
    """Forgets those that are absent, as when only report.json was kept."""
    for check in (check for entry in report.tests for check in entry.checks):
        if check.bundle:
            try:
                content = read_file(below(source, check.bundle))
            except ConfigError:
                check.bundle = None
            else:
                write_atomically(below(destination, check.bundle), content, BUNDLE_MARK)
