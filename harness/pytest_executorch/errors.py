"""The errors, split by who has to act."""

import difflib
import re
from collections.abc import Iterable
from typing import Literal, get_args

Stage = Literal["quantize", "audit", "lower", "device", "accuracy"]

_CONTROLS = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spells out what a terminal would obey, since a message may quote someone else's file."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class CheckFailed(AssertionError):
    """The model gave a wrong result. `stage` is the first step that broke."""

    def __init__(self, stage: Stage, message: str) -> None:
        super().__init__(stage, message)
        self.stage = stage
        self.message = message

    def __str__(self) -> str:
        return harmless(f"stage '{self.stage}': {self.message}")


class HarnessError(Exception):
    """No verdict could be reached."""

    def __str__(self) -> str:
        return harmless(super().__str__())


class ConfigError(HarnessError):
    """An option, a file or an input is wrong, or a needed tool is missing."""


class CompileError(HarnessError):
    """The model could not be turned into a .pte."""


class BuildError(HarnessError):
    """No runner can be made: a kernel is missing, or the program does not fit."""


class FirmwareError(HarnessError):
    """The runner refused the program, faulted or hung."""


class BenchError(HarnessError):
    """Trouble with a probe, a port or a launcher. The only error that is retried."""


class CannotRun(HarnessError):
    """The host stages passed, but nothing here can run the program. Under pytest, a skip."""


class WeakCheckWarning(UserWarning):
    """A check passed or failed on data that proves little."""

    def __str__(self) -> str:
        return harmless(super().__str__())


_ERROR_STAGES = {CompileError: "compile", BuildError: "build", FirmwareError: "firmware"}
FAILURE_STAGES: tuple[str, ...] = (*get_args(Stage), *_ERROR_STAGES.values())


def failure_stage(error: BaseException | None) -> str | None:
    """A verdict's stage, or for a model that got no verdict, the step that refused it."""
    if isinstance(error, CheckFailed):
        return error.stage
    return next((name for kind, name in _ERROR_STAGES.items() if isinstance(error, kind)), None)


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
