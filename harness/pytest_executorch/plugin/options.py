"""The options, each declared once for the command line and the configuration file."""

import argparse
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pytest

_ALIAS = "--target"
_ALIAS_DESTINATION = "hil_target_alias"


class Option(NamedTuple):
    flag: str
    metavar: str | None  # None for a switch.
    help: str
    repeatable: bool = False
    variable: str | None = None

    @property
    def name(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def is_path(self) -> bool:
        return self.metavar in ("DIR", "FILE", "PATH")


OPTIONS = (
    Option("--hil-target", "NAME", "a target's name or YAML file", repeatable=True),
    Option("--hil-launcher", "NAME", "insist on fvp, qemu, board or native"),
    Option("--hil-runtime", "NAME", "insist on executorch or bundled"),
    Option("--hil-flow", "NAME", "insist on cortex-m, portable or ethos-u"),
    Option("--executorch-sdk", "DIR", "ExecuTorch's libraries", True, "HIL_EXECUTORCH_SDK"),
    Option("--hil-fvp", "PATH", "an FVP's executable or folder", variable="HIL_FVP"),
    Option("--hil-boards", "FILE", "the board inventory"),
    Option("--hil-board-tag", "TAG", "use only boards with this tag or name", repeatable=True),
    Option("--hil-cache", "DIR", "the compile and build cache", variable="HIL_CACHE"),
    Option("--hil-cache-limit", "SIZE", "the cache's size limit (default: 2G)"),
    Option("--hil-timeout", "SECONDS", "the deadline for one run on the target"),
    Option("--hil-seed", "N", "the seed of every test (default: 0)"),
    Option("--hil-no-cross-check", None, "do not repeat bundled-runtime checks on the host"),
    Option("--hil-report", "DIR", "write reports and failure bundles here"),
    Option("--hil-baseline", "FILE", "fail tests that regress against this file"),
    Option("--hil-update-baseline", None, "record this run's metrics in the baseline"),
)


class Choices(NamedTuple):
    targets: list[str]
    launcher: str | None
    runtime: str | None
    flow: str | None
    sdks: list[Path]
    fvp: Path | None
    boards: Path | None
    board_tags: list[str]
    cache: Path | None
    cache_limit: str | None
    timeout: str | None
    seed: str | None
    no_cross_check: bool
    report: Path | None
    baseline: Path | None
    update_baseline: bool


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("executorch", "ExecuTorch on Cortex-M")
    for option in OPTIONS:
        if option.metavar is None:
            group.addoption(option.flag, action="store_true", help=option.help)
            parser.addini(option.name, option.help, type="bool", default=False)
        elif option.repeatable:
            text = f"{option.help}; repeatable"
            group.addoption(option.flag, action="append", metavar=option.metavar, help=text)
            parser.addini(option.name, option.help, type="args")
        else:
            group.addoption(option.flag, metavar=option.metavar, help=option.help)
            parser.addini(option.name, option.help)


def declare_target_alias(parser: pytest.Parser) -> None:
    """Takes --target only if it is free, since a duplicate option aborts pytest."""
    groups = [parser._anonymous, *parser._groups]
    if any(_ALIAS in option.names() for group in groups for option in group.options):
        return
    with suppress(argparse.ArgumentError):
        parser.getgroup("executorch").addoption(
            _ALIAS,
            action="append",
            dest=_ALIAS_DESTINATION,
            metavar="NAME",
            help="the same as --hil-target",
        )


def read(config: pytest.Config) -> Choices:
    """The command line wins over the environment, and that over the configuration file."""
    targets = [*(config.getoption("hil_target") or ()), *_alias_targets(config)]
    folder = config.invocation_params.dir
    if not targets:
        targets, folder = config.getini("hil_target"), _ini_folder(config)
    located = [str(folder / name) if _is_file_name(name) else name for name in targets]
    return Choices(located, *(_value(config, option) for option in OPTIONS[1:]))


def _is_file_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith("~")


def _ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.invocation_params.dir


def _value(config: pytest.Config, option: Option) -> Any:
    value, folder = config.getoption(option.name), config.invocation_params.dir
    if not value and option.variable and (text := os.environ.get(option.variable)):
        value = list(filter(None, text.split(os.pathsep))) if option.repeatable else text
    if not value:
        value, folder = config.getini(option.name), _ini_folder(config)
    if option.is_path and option.repeatable:
        return [folder / Path(path).expanduser() for path in value]
    if option.is_path and value:
        return folder / Path(value).expanduser()
    return None if value == "" else value


def _alias_targets(config: pytest.Config) -> list[str]:
    if hasattr(config.option, _ALIAS_DESTINATION):
        return list(config.getoption(_ALIAS_DESTINATION) or ())
    theirs = config.getoption(_ALIAS, None)
    if not theirs:
        return []
    from ..config.target_files import names_a_target

    # Another plugin owns the option, and may have kept only the last of its values.
    every_value = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    every_value.add_argument(_ALIAS, action="append", default=[])
    values = every_value.parse_known_args(list(map(str, config.invocation_params.args)))[0].target
    values += theirs if isinstance(theirs, list) else [theirs]
    names = (name for value in values for name in re.split("[|,]", str(value)))
    return [name for name in names if names_a_target(name)]
