"""Writing files whole or not at all."""

import os
import shutil
from pathlib import Path

from .errors import ConfigError


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, even if the disk fills or the process dies."""
    raw = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(raw)
                stream.flush()
                os.fsync(stream.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
