"""Reads and writes a report's folder: the three reports and the failure bundles."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ...errors import ConfigError
from ...files import write_atomically
from ..markdown import render_markdown
from ..page import render_page
from ..text import printable
from .schema import BUNDLE_PATTERN, FORMAT, Entry, Report

MAX_BYTES = 256 << 20

_JSON, _MARKDOWN, _PAGE = "report.json", "report.md", "report.html"


def write_report(report: Report, folder: Path) -> None:
    write_atomically(folder / _JSON, json.dumps(report.model_dump(), indent=1) + "\n")
    write_atomically(folder / _MARKDOWN, render_markdown(report))
    write_atomically(folder / _PAGE, render_page(report))
    wanted = {check.bundle for entry in report.tests for check in entry.checks}
    for path in folder.glob("bundles/*.zip"):  # Of earlier runs, and of attempts that were rerun.
        name = f"bundles/{path.name}"
        if re.fullmatch(BUNDLE_PATTERN, name) and name not in wanted:
            with suppress(OSError):
                path.unlink()


def remove_report(folder: Path) -> None:
    """The bundles stay until the next report is written, since a test may be replaying one."""
    for name in (_JSON, _MARKDOWN, _PAGE):
        try:
            (folder / name).resolve().unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"cannot write {folder / name}: {error.strerror}") from None


def report_file(place: Path) -> Path:
    return place / _JSON if place.is_dir() else place


def read_report(place: Path) -> Report:
    """`place` is a report.json, or its folder."""
    path = report_file(place)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path}: the file is larger than the limit of {MAX_BYTES:,} bytes")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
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
        problem = error.errors()[0]
        key = printable(".".join(map(str, problem["loc"])))
        raise ConfigError(f"{path} is damaged at {key}: {problem['msg']}") from None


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
                content = (source / check.bundle).read_bytes()
            except OSError:
                check.bundle = None
            else:
                write_atomically(destination / check.bundle, content)
