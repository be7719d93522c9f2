"""Reads and writes a report's folder."""

import json
import os
import shutil
from pathlib import Path

from ..errors import ConfigError
from .model import Report


def write_report(report: Report, folder: Path) -> None:
    write_atomically(folder / "report.json", json.dumps(report.model_dump(), indent=1) + "\n")


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, even if the disk fills or the process dies."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
