"""Keeps the agent's folder in a user's project up to date, and overwrites nothing of theirs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import filelock

from ...cache import digest
from ...config.firmware import Firmware
from ...errors import ConfigError
from ...files import ALREADY_CHECKED, below, require_replaceable, write_atomically

_RECORD = "hil-agent.json"  # The digests that each of our files may have.
_LOCK = ".lock"
_SEARCHED = ("*", "*/*", "*/*/*")
_LOCK_WAIT_SECONDS = 3600


def agent_folder(firmware: Firmware) -> Path:
    """The one that the target names, or else the one near it."""
    if firmware.agent:
        return firmware.agent
    found = [p.parent for depth in _SEARCHED for p in firmware.folder.glob(f"{depth}/{_RECORD}")]
    if len(found) > 1:
        raise ConfigError(
            f"there are agents in {' and '.join(map(str, sorted(found)))}: name the one that the "
            "build compiles in the target's firmware.agent"
        )
    return found[0] if found else firmware.folder / "hil-agent"


@contextmanager
def holding(folder: Path, files: Mapping[str, str]) -> Iterator[None]:
    """The folder has these files until the block ends, whatever other workers want of it."""
    try:
        if not (folder / _RECORD).exists() and {p.name for p in folder.glob("[!.]*")} - {_RECORD}:
            raise ConfigError(f"{folder} has other files in it: give the agent a folder of its own")
        folder.mkdir(parents=True, exist_ok=True)
        require_replaceable(folder / _LOCK, rb"\Z")  # Locking it may empty it.
        require_replaceable(folder / _RECORD, ALREADY_CHECKED)
        with filelock.FileLock(folder / _LOCK, timeout=_LOCK_WAIT_SECONDS):
            _update(folder, files)
            yield
    except OSError as error:
        raise ConfigError(f"cannot keep the agent in {folder}: {error}") from None


def _update(folder: Path, files: Mapping[str, str]) -> None:
    """Files that are right keep their dates, so that the build has little to do."""
    wanted = {name: [digest(text)] for name, text in files.items()}
    recorded = _read_record(folder)
    present = {
        name: digest((folder / name).read_text(encoding="utf-8-sig", errors="replace"))
        for name in {*recorded, *wanted}
        if below(folder, name).is_file()
    }
    for name, found in sorted(present.items()):
        if found not in (*recorded.get(name, ()), *wanted.get(name, ())):
            raise ConfigError(
                f"{folder / name} has been edited, and the agent's files are rewritten for each "
                "program. Move the file away if you want to keep it, or else delete it."
            )
    changed = [name for name in wanted if [present.get(name)] != wanted[name]]
    if not changed and recorded == wanted:
        return
    # Both versions first, in case this process is killed half-way.
    both = {name: [found, *wanted.get(name, ())] for name, found in present.items()}
    write_atomically(folder / _RECORD, json.dumps(wanted | both, indent=0), ALREADY_CHECKED)
    for name in changed:
        write_atomically(folder / name, files[name], ALREADY_CHECKED)
    for name in present.keys() - wanted.keys():
        (folder / name).unlink()
    write_atomically(folder / _RECORD, json.dumps(wanted, indent=0), ALREADY_CHECKED)


def _read_record(folder: Path) -> dict[str, list[str]]:
    if not (folder / _RECORD).exists():
        return {}
    try:
        record: dict[str, list[str]] = json.loads((folder / _RECORD).read_bytes())
        inside = folder.resolve()
        return {
            n: list(d) for n, d in record.items() if (folder / n).resolve().is_relative_to(inside)
        }
    except (ValueError, AttributeError, TypeError):
        raise ConfigError(f"{folder / _RECORD} is damaged: delete the folder {folder}") from None
