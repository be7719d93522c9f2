"""What a rule is."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum

from ...releases import Release
from .call import KernelCall

HELIUM, DSP, SCALAR = CORES = ("Helium", "DSP", "scalar")


class Effect(StrEnum):
    """What the real kernel does. Each value ends the sentence "ExecuTorch's kernel ..."."""

    REFUSES = "refuses the call"
    ABORTS = "aborts the firmware"
    MISCOMPUTES = "gives wrong numbers"
    OVERRUNS = "writes out of bounds"

    @property
    def stops_the_run(self) -> bool:
        return self in (Effect.REFUSES, Effect.ABORTS)


@dataclass(frozen=True, eq=False)
class Rule:
    name: str  # Bundles and files of known failures store it.
    operators: Collection[str]  # Without their overloads.
    effect: Effect
    when: str  # The condition, for the manual.
    way_out: str
    test: Callable[[KernelCall], str | None]  # What breaks the rule in this call, if anything.
    advise: Callable[[KernelCall], str | None] = lambda call: None  # A way out for this call.
    cores: Collection[str] = CORES
    releases: Collection[Release] = tuple(Release)
    # If the data decides: whether any data could break it. `test` then reads the run's values.
    is_possible: Callable[[KernelCall], bool] | None = None
    reads: int = 0  # The argument whose values those are.
    is_about_layout: bool = False  # Another layout of the model's inputs may mend it.

    @property
    def strays(self) -> bool:
        """Whether the harm can show at a later instruction."""
        return self.effect is Effect.OVERRUNS or self.reads == -1


def cortex_m(*names: str) -> tuple[str, ...]:
    return tuple(f"cortex_m::{name}" for name in names)


def with_nhwc(*names: str) -> tuple[str, ...]:
    return cortex_m(*names, *(f"{name}_nhwc" for name in names))


def aten(names: str) -> tuple[str, ...]:
    return tuple(f"aten::{name}" for name in names.split())
