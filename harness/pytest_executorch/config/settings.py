"""The one table of options. pytest's flags and keys, et-hil's flags and Harness's keywords follow.

pytest reads it on every run, so it imports nothing heavy.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypedDict

from ..errors import ConfigError, suggestion
from .extensions import LAUNCHERS, extension_names
from .sizes import parse_seconds, parse_size

RUNTIMES = ("executorch", "bundled")
FLOWS = ("cortex-m", "portable", "ethos-u")
NO_LAUNCHER, NPU_MODEL = "none", "npu-model"  # The launchers that start no firmware.
DEFAULT_CACHE_LIMIT = 2 << 30
DEFAULT_SHRINK_SECONDS = 120


@dataclass(frozen=True)
class Option:
    flag: str
    metavar: str | None  # None for a switch, which turns the default round.
    help: str
    parse: Callable[[str], Any] = str
    repeatable: bool = False
    variable: str | None = None
    in_commands: bool = False  # Whether et-hil has it too.

    @property
    def key(self) -> str:
        """Its name in pytest's configuration file, and among parsed arguments."""
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def parser_keywords(self) -> dict[str, Any]:
        if self.metavar is None:
            return {"action": "store_true", "help": self.help}
        if self.repeatable:
            return {"action": "append", "metavar": self.metavar, "help": f"{self.help}; repeatable"}
        return {"metavar": self.metavar, "help": self.help}

    def from_environment(self) -> str | list[str]:
        text = os.environ.get(self.variable or "", "")
        return list(filter(None, text.split(os.pathsep))) if self.repeatable else text

    def parsed(self, text: str, folder: Path) -> Any:
        try:
            return folder / Path(text).expanduser() if self.parse is Path else self.parse(text)
        except ValueError:
            raise ConfigError(f"{self.flag} cannot be '{text}'") from None


def _option(default: Any, *declaration: Any, **details: Any) -> Any:
    option = Option(*declaration, **details)
    if option.variable:
        return field(
            default_factory=lambda: option.from_environment() or default,
            metadata={"option": option},
        )
    return field(default=default, metadata={"option": option})


def _shared(default: Any, *declaration: Any, **details: Any) -> Any:
    return _option(default, *declaration, **details, in_commands=True)


def one_of(what: str, value: str | None, known: tuple[str, ...]) -> str | None:
    if value is not None and value.lower() not in known:
        raise ConfigError(f"unknown {what} '{value}'. {suggestion(value.lower(), known)}")
    return value and value.lower()


class SettingsKeywords(TypedDict, total=False):
    """The fields of Settings, as a Harness takes them."""

    launcher: str | None
    runtime: str | None
    flow: str | None
    sdks: Sequence[str | Path] | str | Path
    fvp: str | Path | None
    boards: str | Path | None
    board_tags: Sequence[str] | str
    exact_image: bool
    cache_dir: str | Path | None
    timeout: float | None
    seed: int
    cross_check: bool
    rules: bool
    advice: bool
    shortcuts: bool
    gdb: bool


@dataclass(frozen=True)
class Settings:
    """What a Harness is told. A choice that is None is made from what is present.

    One that is left out is taken from its environment variable, if it has one.
    """

    launcher: str | None = _shared(
        None,
        "--hil-launcher",
        "NAME",
        "insist on fvp, qemu, board or npu-model; or none, for host stages alone",
    )
    runtime: str | None = _shared(None, "--hil-runtime", "NAME", "insist on executorch or bundled")
    flow: str | None = _option(None, "--hil-flow", "NAME", f"insist on {' or '.join(FLOWS)}")
    sdks: tuple[Path, ...] = _shared(
        (), "--executorch-sdk", "DIR", "ExecuTorch's libraries", Path, True, "HIL_EXECUTORCH_SDK"
    )
    fvp: Path | None = _shared(
        None, "--hil-fvp", "PATH", "an FVP's executable or folder", Path, variable="HIL_FVP"
    )
    boards: Path | None = _shared(None, "--hil-boards", "FILE", "the board inventory", Path)
    board_tags: tuple[str, ...] = _option(
        (), "--hil-board-tag", "TAG", "use only boards with this tag or name", repeatable=True
    )
    exact_image: bool = _option(
        False, "--hil-exact-image", None, "never reuse a board's image that has more kernels"
    )
    cache_dir: Path | None = _shared(
        None, "--hil-cache", "DIR", "the compile and build cache", Path, variable="HIL_CACHE"
    )
    timeout: float | None = _shared(
        None, "--hil-timeout", "SECONDS", "the deadline for one sample on the target", parse_seconds
    )
    seed: int = _option(0, "--hil-seed", "N", "the seed of every test (default: 0)", int)
    cross_check: bool = _option(
        True, "--hil-no-cross-check", None, "do not repeat bundled-runtime checks on the host"
    )
    rules: bool = _shared(
        True, "--hil-no-rules", None, "ignore what ExecuTorch's real kernels are known to get wrong"
    )
    advice: bool = _option(
        True,
        "--hil-no-advice",
        None,
        "try no other options on a model that fails or stays in float",
    )
    shortcuts: bool = _option(
        True, "--hil-no-shortcuts", None, "compile with torch exactly as it is installed"
    )

    gdb: bool = _option(
        False, "--hil-gdb", None, "hold the target before each program runs, for GDB to attach"
    )

    def __post_init__(self) -> None:
        launchers = (*extension_names(LAUNCHERS), NO_LAUNCHER, NPU_MODEL)
        choices = {"launcher": launchers, "runtime": RUNTIMES, "flow": FLOWS}
        tidied: dict[str, object] = {
            name: one_of(name, getattr(self, name), known) for name, known in choices.items()
        }
        for name, option in Settings.options().items():
            value = getattr(self, name)
            if option.repeatable:
                listed: Any = [value] if isinstance(value, str | Path) else value
                tidied[name] = tuple(option.parsed(item, Path()) for item in listed)
            elif option.parse is Path:
                tidied[name] = option.parsed(value, Path()) if value else None
        vars(self).update(tidied)
        if self.timeout is not None and not 0 < self.timeout < 1e6:
            raise ConfigError(f"the timeout must be a positive number of seconds: {self.timeout}")
        if not 0 <= self.seed < 1 << 32:
            raise ConfigError(f"the seed must be between 0 and 2**32 - 1: {self.seed}")

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {one.name: one.metadata["option"] for one in fields(cls)}

    @classmethod
    def from_text(cls, given: Mapping[str, tuple[Any, Path]]) -> Self:
        """From what was typed for each field, with the folder where its paths start."""
        values: dict[str, Any] = {}
        for name, option in cls.options().items():
            text, folder = given.get(name, (None, Path()))
            if text and option.metavar is None:
                values[name] = not getattr(cls, name)
            elif text and option.repeatable:
                values[name] = tuple(option.parsed(item, folder) for item in text)
            elif text:
                values[name] = option.parsed(str(text), folder)
        return cls(**values)

    @property
    def harness_keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Settings.options()}


@dataclass(frozen=True)
class PytestSettings(Settings):
    """With what only a whole pytest run has."""

    targets: tuple[str, ...] = _option(
        (), "--hil-target", "NAME", "a target's name or YAML file", repeatable=True
    )
    other_targets: tuple[str, ...] = _option(
        (), "--hil-other-target", "NAME", "a target of yours that markers name", repeatable=True
    )
    strict: bool = _option(
        False, "--hil-strict", None, "fail weak or unrun checks, and an unused SDK, FVP or boards"
    )
    cache_limit: int = _option(
        DEFAULT_CACHE_LIMIT, "--hil-cache-limit", "SIZE", "its size limit (default: 2G)", parse_size
    )
    report: Path | None = _option(
        None, "--hil-report", "DIR", "write reports and failure bundles here", Path
    )
    shrink: bool = _option(
        False, "--hil-shrink", None, "leave each failure's reproducer in the report's folder"
    )
    shrink_budget: float = _option(
        DEFAULT_SHRINK_SECONDS, "--hil-shrink-budget", "SECONDS", "for each (default: 120)", float
    )
    baseline: Path | None = _option(
        None, "--hil-baseline", "FILE", "fail tests that regress against this file", Path
    )
    update_baseline: bool = _option(
        False, "--hil-update-baseline", None, "record this run's metrics in the baseline"
    )
    upstream: bool = _option(
        False, "--hil-upstream", None, "run the device steps of ExecuTorch's own tests"
    )
    known_failures: Path | None = _option(
        None, "--hil-known-failures", "FILE", "tests that must fail, with stage and cause", Path
    )
    update_known_failures: bool = _option(
        False, "--hil-update-known-failures", None, "record this run's failures in that file"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.baseline:  # Gated cycles must not depend on which tests a board ran before.
            vars(self).update(exact_image=True)
