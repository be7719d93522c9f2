"""Keeps a folder of ours in a user's project up to date, and overwrites nothing of theirs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import filelock

from ..cache import digest
from ..errors import ConfigError
from ..files import ALREADY_CHECKED, below, require_replaceable, write_atomically

_LOCK = ".lock"
_LOCK_WAIT_SECONDS = 3600


Kind = Literal["agent", "export"]


def record_name(kind: Kind) -> str:
    """Of the file with the digests that each of our files may have."""
    return f"hil-{kind}.json"


@contextmanager
def holding(folder: Path, files: Mapping[str, str], kind: Kind = "agent") -> Iterator[None]:
    """The folder has these files until the block ends, whatever other workers want of it."""
    record = folder / record_name(kind)
    try:
        if not record.exists() and {p.name for p in folder.glob("[!.]*")}:
            raise ConfigError(
                f"{folder} has other files in it: give the {kind} a folder of its own"
            )
        folder.mkdir(parents=True, exist_ok=True)
        require_replaceable(folder / _LOCK, rb"\Z")  # Locking it may empty it.
        require_replaceable(record, ALREADY_CHECKED)
        with filelock.FileLock(folder / _LOCK, timeout=_LOCK_WAIT_SECONDS):
            _update(record, files, kind)
            yield
    except OSError as error:
        raise ConfigError(f"cannot keep the {kind} in {folder}: {error}") from None


def _update(record: Path, files: Mapping[str, str], kind: Kind) -> None:
    """Files that are right keep their dates, so that the build has little to do."""
    wanted = {name: [digest(text)] for name, text in files.items()}
    folder, recorded = record.parent, _read_record(record)
    present = {
        name: digest((folder / name).read_text(encoding="utf-8-sig", errors="replace"))
        for name in {*recorded, *wanted}
        if below(folder, name).is_file()
    }
    for name, found in sorted(present.items()):
        if found not in (*recorded.get(name, ()), *wanted.get(name, ())):
            raise ConfigError(
                f"{folder / name} has been edited, and the {kind}'s files are rewritten for each "
                "program. Move the file away if you want to keep it, or else delete it."
            )
    changed = [name for name in wanted if [present.get(name)] != wanted[name]]
    if not changed and recorded == wanted:
        return
    # Both versions first, in case this process is killed half-way.
    both = {name: [found, *wanted.get(name, ())] for name, found in present.items()}
    write_atomically(record, json.dumps(wanted | both, indent=0), ALREADY_CHECKED)
    for name in changed:
        write_atomically(folder / name, files[name], ALREADY_CHECKED)
    for name in present.keys() - wanted.keys():
        (folder / name).unlink()
    write_atomically(record, json.dumps(wanted, indent=0), ALREADY_CHECKED)


def _read_record(record: Path) -> dict[str, list[str]]:
    folder = record.parent
    if not record.exists():
        return {}
    try:
        stored: dict[str, list[str]] = json.loads(record.read_bytes())
        inside = folder.resolve()
        return {
            n: list(d) for n, d in stored.items() if (folder / n).resolve().is_relative_to(inside)
        }
    except (ValueError, AttributeError, TypeError):
        raise ConfigError(f"{record} is damaged: delete the folder {folder}") from None
