"""What the builder asks of a runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..config.target import Target
from ..pte.method import Method


@dataclass(frozen=True)
class Source:
    """A C or C++ file. Its content and the shipped headers are part of its cache key."""

    path: Path
    flags: tuple[str, ...] = ()
    fingerprint: str = ""  # Stands for any other headers that it includes.


@dataclass(frozen=True)
class Parts:
    """A runtime's share of one image."""

    sources: tuple[Source, ...]
    bundled_kernels: tuple[str, ...] = ()  # The operators to list in hil_kernels[].
    link_flags: tuple[str, ...] = ()  # After the objects; libraries go here.


class Runtime(Protocol):
    name: str  # 'bundled' or 'executorch'.
    description: str  # For the header: whose kernels these are.

    @property
    def fingerprint(self) -> str:
        """Changes whenever a library that `parts` links does."""

    def has_backend(self, target: Target, backend: str) -> bool:
        """Whether an image for the target can hold this delegate backend."""

    def parts(self, target: Target, kernels: Sequence[str], backends: Sequence[str]) -> Parts:
        """Raises BuildError for an operator that has no kernel, before anything is compiled."""

    def work_bytes(self, target: Target, method: Method) -> int:
        """An upper bound on the work memory that loading the method takes."""
