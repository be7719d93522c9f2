"""A content-keyed store of folders, shared safely between processes."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs

from .errors import ConfigError, HarnessError
from .locks import take_lock

_MANIFEST = "manifest.json"
_LOCK_WAIT_SECONDS = 1800
_CLEARING_WAIT_SECONDS = 30
_ABANDONED_AFTER_SECONDS = 2 * 3600


def digest(*parts: object) -> str:
    """A key for bytes, and for values whose repr says all about them."""
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode(errors="backslashreplace")
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    folder: Path
    size: int
    last_used: float


def _contents(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in folder.iterdir() if path.name != _MANIFEST}


class Cache:
    """An entry is a flat folder. It appears whole or not at all, and is verified on each use."""

    def __init__(self, root: Path | str | None = None) -> None:
        self.root = Path(root or platformdirs.user_cache_dir("pytest-executorch")).absolute()
        # Everything lies one level down, so clearing never touches a user's own files in `root`.
        self._store = self.root / "hil-cache-v1"

    def find(self, kind: str, key: str) -> Path | None:
        folder = self._store / "entries" / kind / key
        try:
            if json.loads((folder / _MANIFEST).read_bytes()) != [key, _contents(folder)]:
                return None
        except (OSError, ValueError):
            return None
        with suppress(OSError):
            os.utime(folder)
        return folder

    def get(self, kind: str, key: str, produce: Callable[[Path], object]) -> Path:
        """The entry's folder. If it is absent or damaged, one process calls `produce` on it."""
        if found := self.find(kind, key):
            return found
        with self._clear_errors(), self._lock(kind, key):
            if found := self.find(kind, key):
                return found
            folder = self._store / "entries" / kind / key
            with self._draft() as draft:
                produce(draft)
                (draft / _MANIFEST).write_text(json.dumps([key, _contents(draft)]))
                self._remove(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)
            return folder

    @contextmanager
    def entry(
        self, kind: str, key: str | None, produce: Callable[[Path], object]
    ) -> Iterator[Path]:
        """As `get`. With no key, the folder is made anew and not kept."""
        if key:
            yield self.get(kind, key, produce)
        else:
            with tempfile.TemporaryDirectory(prefix="hil-") as folder:
                produce(Path(folder))
                yield Path(folder)

    def entries(self) -> list[CacheEntry]:
        found = []
        for folder in self._own("entries/*/*"):
            with suppress(OSError):  # Another process may be removing it.
                size = sum(path.stat().st_size for path in folder.iterdir())
                found.append(CacheEntry(folder.parent.name, folder, size, folder.stat().st_mtime))
        return found

    def prune(self, limit_bytes: int, spare_seconds: float = 0) -> int:
        """Removes the least recently used entries down to the limit. Returns the bytes freed.

        Entries used within `spare_seconds` stay, since another run may be about to open them.
        """
        now = time.time()
        for draft in self._own("drafts/*"):
            with suppress(OSError):
                if now - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(draft)
        entries = sorted(self.entries(), key=lambda entry: entry.last_used)
        excess = sum(entry.size for entry in entries) - limit_bytes
        freed = 0
        for entry in entries:
            if freed >= excess or (spare_seconds and now - entry.last_used < spare_seconds):
                break
            with self._clear_errors():
                self._remove(entry.folder)
            freed += entry.size
        return freed

    @contextmanager
    def in_use(self, alone: bool = False) -> Iterator[None]:
        """Any number of runs share it. Whoever is to remove recent entries needs it `alone`."""
        with ExitStack() as stack:
            with self._clear_errors():
                self._store.mkdir(parents=True, exist_ok=True)
                stack.callback(os.close, store := os.open(self._store, os.O_RDONLY))
            if not take_lock(store, _CLEARING_WAIT_SECONDS, is_shared=not alone):
                raise ConfigError(f"another process is using the cache in {self.root}: try later")
            try:
                yield
            except (OSError, HarnessError) as error:
                if os.fstat(store).st_nlink:
                    raise
                raise ConfigError(
                    f"the cache in {self.root} was deleted while it was in use: run again"
                ) from error

    def _own(self, pattern: str) -> list[Path]:
        """Nothing that a link leads to."""
        store = Path(os.path.realpath(self._store))
        return [one for one in store.glob(pattern) if os.path.realpath(one) == str(one)]

    def _lock(self, kind: str, key: str) -> filelock.BaseFileLock:
        # Keys share 256 locks a kind, so lock files do not pile up. A kind never nests in itself.
        locks = self._store / "locks"
        locks.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(locks / f"{kind}-{key[:2]}", timeout=_LOCK_WAIT_SECONDS)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        drafts = self._store / "drafts"
        drafts.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=drafts, ignore_cleanup_errors=True) as holder:
            draft = Path(holder, "entry")
            draft.mkdir()
            yield draft

    def _remove(self, folder: Path) -> None:
        with self._draft() as doomed, suppress(FileNotFoundError):
            folder.rename(doomed / "removed")

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(
                f"cannot write to the cache in {self.root}: {error}. "
                "Free some space, or choose another folder with --hil-cache."
            ) from None
