"""Declares the table of options to pytest, and reads what was given."""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from ..config.settings import Option, PytestSettings

_ALIAS = "--target"
_ALIAS_DESTINATION = "hil_target_alias"


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("executorch", "ExecuTorch on Cortex-M")
    for option in PytestSettings.options().values():
        group.addoption(option.flag, **option.parser_keywords)
        kind: Any = "bool" if option.metavar is None else "args" if option.repeatable else None
        parser.addini(option.key, option.help, type=kind)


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


def read(config: pytest.Config) -> PytestSettings | None:
    """None if no target is chosen."""
    given = {name: _given(config, option) for name, option in PytestSettings.options().items()}
    names, folder = given["targets"]
    if aliased := _alias_targets(config):
        names = [*(config.getoption("hil_target") or ()), *aliased]
        folder = config.invocation_params.dir
    names = [str(folder / name) if _is_file_name(name) else name for name in names]
    if given["upstream"][0]:
        from .testers import with_targets_for_cores

        names = with_targets_for_cores(config, names)
    given["targets"] = names, folder
    return PytestSettings.from_text(given) if names else None


def _is_file_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith("~")


def _given(config: pytest.Config, option: Option) -> tuple[Any, Path]:
    """The command line wins over the environment, and that over the configuration file."""
    here = config.invocation_params.dir
    if text := config.getoption(option.key) or option.from_environment():
        return text, here
    return config.getini(option.key), config.inipath.parent if config.inipath else here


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
