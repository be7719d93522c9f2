"""The pytest plugin. Until a target is chosen it imports next to nothing and does nothing."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

from ..errors import HarnessError
from . import markers, options

if TYPE_CHECKING:
    from ..api import Harness

_PLUGIN_NAME = "executorch-targets"


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, object, object]:
    if early_config.known_args_namespace.hil_upstream or early_config.getini("hil_upstream"):
        from .testers import before_conftests

        with _as_usage_error():
            before_conftests(early_config)
    # Afterwards, so that other plugins and conftest files have had their turn.
    try:
        return (yield)
    finally:
        options.declare_target_alias(parser)


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    with _as_usage_error():
        chosen = options.read(config)
        if chosen and not config.getoption("help"):
            from .targets import TargetsPlugin

            config.pluginmanager.register(TargetsPlugin(config, chosen), _PLUGIN_NAME)
    for flag in ("--hil-baseline", "--hil-known-failures"):
        if not chosen and config.getoption(flag):
            raise pytest.UsageError(f"{flag} would gate nothing: choose a target with --target")


@pytest.fixture
def hil(request: pytest.FixtureRequest) -> "Iterator[Harness]":
    """Checks, compiles and runs models on the target chosen with --target."""
    plugin = request.config.pluginmanager.get_plugin(_PLUGIN_NAME)
    if plugin is None:
        reason = "no target is chosen: run pytest with --target=corstone-300, or another"
        if request.config.getoption("hil_strict") or request.config.getini("hil_strict"):
            pytest.fail(f"--hil-strict: {reason}", pytrace=False)
        pytest.skip(reason)
    with plugin.harness_for(request) as harness:
        yield harness


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise pytest.UsageError(str(error)) from None
