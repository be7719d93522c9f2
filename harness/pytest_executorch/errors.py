"""The errors, split by who has to act."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from .fault import Fault, Kind, Site, Stage

_CONTROLS = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spells out what a terminal would obey, since a message may quote someone else's file."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class CheckFailed(AssertionError):
    """The model gave a wrong result. `stage` is the first step that broke."""

    def __init__(self, fault: Fault, *others: Fault) -> None:
        super().__init__(fault, *others)
        self.fault, self.stage = fault, fault.stage

    def __str__(self) -> str:
        return harmless(f"stage '{self.stage}': " + "\n".join(map(str, self.args)))


class HarnessError(Exception):
    """No verdict could be reached."""

    def __str__(self) -> str:
        return harmless(super().__str__())


class ConfigError(HarnessError):
    """An option, a file or an input is wrong, or a needed tool is missing."""


class ModelRefused(HarnessError):
    """The model, and not the bench, is why there is no verdict."""

    stage: ClassVar[Stage]

    def __init__(
        self,
        fault: Fault | str,
        kind: Kind = Kind.OTHER,
        operators: Iterable[str] = (),
        **more: Any,
    ) -> None:
        """Text becomes a fault of this kind, which blames these operators."""
        if isinstance(fault, str):
            sites = tuple(Site(operator=name) for name in operators)
            fault = Fault.of_text(self.stage, kind, fault, sites=sites, **more)
        super().__init__(fault)
        self.fault = fault


class CompileError(ModelRefused):
    """The model could not be turned into a .pte."""

    stage = "compile"


class BuildError(ModelRefused):
    """No runner can be made: a kernel is missing, or the program does not fit."""

    stage = "build"


class FirmwareError(ModelRefused):
    """The runner refused the program, faulted or hung."""

    stage = "firmware"


class BenchError(HarnessError):
    """Trouble with a probe, a port or a launcher. The only error that is retried."""


class CannotRun(HarnessError):
    """The host stages passed, but nothing here can run the program. Under pytest, a skip."""


class WeakCheckWarning(UserWarning):
    """A check passed or failed on data that proves little."""

    def __str__(self) -> str:
        return harmless(super().__str__())


def error_for(faults: Sequence[Fault]) -> CheckFailed | ModelRefused:
    """What to raise for the faults of one stage."""
    kinds: dict[Stage, type[ModelRefused]]
    kinds = {kind.stage: kind for kind in (CompileError, BuildError, FirmwareError)}
    kind = kinds.get(faults[0].stage)
    return kind(faults[0]) if kind else CheckFailed(*faults)


def fault_of(error: BaseException | None) -> Fault | None:
    """None if the model is not at fault."""
    return error.fault if isinstance(error, CheckFailed | ModelRefused) else None


def causes_of(error: BaseException | None, implicit: bool = False) -> list[BaseException]:
    """The error and what led to it. With `implicit`, also what was being handled at the time."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (error.__context__ if implicit else None)
    return chain


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Known: {', '.join(choices)}."
