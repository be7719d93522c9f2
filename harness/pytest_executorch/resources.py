"""Where the firmware sources and the shipped targets are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout has them at its root.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

RUNNERS = _ROOT / "runners"
TARGETS = _ROOT / "targets"
