"""Finds the .pte in what a user gives."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import ConfigError
from .values import Sample

Source = bytes | bytearray | str | Path


@dataclass(frozen=True)
class StoredTest:
    """One call that a file holds beside its program."""

    method: str
    inputs: Sample
    expected: Sample | None


@dataclass(frozen=True)
class Contents:
    pte: bytes
    name: str | None  # What messages call it, if it came from a file.
    tests: tuple[StoredTest, ...] = ()


def unwrap(source: Source) -> Contents:
    if isinstance(source, bytes | bytearray):
        return Contents(bytes(source), None)
    try:
        return Contents(Path(source).read_bytes(), str(source))
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}") from None


def holds_program(path: Path) -> bool:
    """Whether a path is meant as a ready program, rather than as an exported model."""
    return path.suffix.lower() != ".pt2"
