"""What shrinking gives back."""

from dataclasses import dataclass, field
from pathlib import Path

from ...errors import ConfigError
from ...files import write_atomically
from ...report.stored.bundle import BUNDLE_MARK
from ...report.stored.folder import REPRODUCER_MARK


@dataclass(frozen=True)
class Reproducer:
    stage: str
    operators: list[str]  # As exported, such as "aten::cat".
    source: str = field(repr=False)  # The text of a Python file.
    test: str | None = field(repr=False)  # The same as a pytest file, if that can hold its options.
    bundle: Path | None  # For a fault on the device. It is in the cache, until it is saved.
    notes: list[str]  # What is captured, what is missing, and why the search ended early.
    has_captured_values: bool
    is_finished: bool  # Otherwise it is the best that was found in time.
    trials: int  # How many pieces were compiled.

    def save(self, path: str | Path) -> list[Path]:
        """Writes the Python file, and the bundle beside it as a .zip. Gives their paths."""
        path = Path(path).expanduser()
        if path.suffix != ".py":
            raise ConfigError(f"a reproducer is a Python file, so its name must end in .py: {path}")
        write_atomically(path, self.source, REPRODUCER_MARK)
        if self.bundle is None:
            return [path]
        try:
            write_atomically(path.with_suffix(".zip"), self.bundle.read_bytes(), BUNDLE_MARK)
        except OSError:
            raise ConfigError(f"the cache no longer has {self.bundle}: shrink again") from None
        return [path, path.with_suffix(".zip")]
