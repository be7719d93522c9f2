"""Which commit a run tests. It asks git nothing about remotes, branches or people."""

import re
import shutil
from pathlib import Path

from .. import process
from .stored.schema import Revision

_GIT_SECONDS = 20


def source_at(folder: Path) -> Revision | None:
    """None outside a repository, or without git."""
    head = _git(folder, "log", "-1", "--no-show-signature", "--format=%H %ct")
    if not (found := re.search(r"^([0-9a-f]{40,64}) (\d+)$", head or "", re.MULTILINE)):
        return None
    # Untracked files do not count, since a run leaves some itself.
    changes = _git(folder, "status", "--porcelain=v2", "--untracked-files=no")
    is_clean = changes is not None and not re.search(r"^[12u] ", changes, re.MULTILINE)
    return Revision(commit=found[1], committed_at=int(found[2]), is_clean=is_clean)


def _git(folder: Path, *arguments: str) -> str | None:
    if not (git := shutil.which("git")):
        return None
    finished = process.run(
        [git, "--no-optional-locks", *arguments], timeout=_GIT_SECONDS, cwd=folder
    )
    return finished.output if finished.status == 0 else None
