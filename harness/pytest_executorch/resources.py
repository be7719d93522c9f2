"""Where the firmware sources and the shipped targets are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout has them at its root.
_ROOT = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]

RUNNERS = _ROOT / "runners"
TARGETS = _ROOT / "targets"
