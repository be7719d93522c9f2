"""The part of the plugin that exists only once a target is chosen."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress

import pytest

from .. import progress
from ..api import Harness, Observer, Question
from ..cache import Cache
from ..config.settings import NO_LAUNCHER, PytestSettings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.unused import unused_settings
from ..errors import CannotRun, CheckFailed, ConfigError, HarnessError
from ..verify.verdict import Verdict
from ..versions import installed
from . import markers
from .entries import ENTRY_ATTRIBUTE
from .judging import Judging
from .known_failures import register_known_failures
from .recording import EXPECTED, TARGET, THRESHOLDS
from .reporting import register_reporting, withdraw_last_report, writes_reports
from .shrinking import prepare_shrinking
from .strict import raising_weak_checks, refuse, skip, skip_or_refuse
from .testers import TestersPlugin

_FIXTURE = "hil"
_MAY_BE_IN_USE_SECONDS = 600
_A_LIBRARY_OF_MODULES = 300


class TargetsPlugin:
    def __init__(self, config: pytest.Config, settings: PytestSettings) -> None:
        self._settings = settings
        self._modules_exempted = 0
        if settings.gdb and config.getoption("numprocesses", None):
            raise pytest.UsageError("--hil-gdb holds one test at a time: add -n0")
        withdraw_last_report(config, settings)
        self._harnesses = {
            name: Harness(target, **settings.harness_keywords)
            for name, target in _load_targets(settings.targets).items()
        }
        stations = [harness.station for harness in self._harnesses.values()]
        for station in stations:
            config.add_cleanup(station.close)
        self._infos = [station.info for station in stations]
        self._unused = list(unused_settings(settings, stations))
        self._recorder = register_reporting(config, settings, self._infos, self._unused)
        if settings.shrink:
            prepare_shrinking(settings, writes_reports(config))
        known = register_known_failures(config, settings)
        config.pluginmanager.register(Judging(settings, self._recorder, known))
        if settings.upstream:
            config.pluginmanager.register(TestersPlugin(config, settings, stations, self._recorder))
        _show_progress(config)

    def pytest_report_header(self) -> list[str]:
        settings = self._settings
        mode = ", strict" if settings.strict else ""
        lines = [f"hil: executorch {installed('executorch')}, seed {settings.seed}{mode}"]
        for one in self._infos:
            lines += [
                f"hil: target {one.target} ({one.cpu}), launcher {one.launcher}, "
                f"runtime {one.runtime}",
                f"     {one.launcher}: {one.launcher_description}",
                f"     {one.runtime}: {one.runtime_description}",
            ]
            if one.runtime == "bundled" and settings.runtime is None:
                lines.append(
                    f"     to run ExecuTorch's here, give --executorch-sdk for a {one.cpu}"
                )
        return [*lines, *(f"hil: {line}" for line in self._unused)]

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if _FIXTURE in metafunc.fixturenames:
            metafunc.parametrize(_FIXTURE, list(self._harnesses), indirect=True)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        others = (name.lower() for name in self._settings.other_targets)
        known = {*shipped_targets(), *self._harnesses, *others}
        for item in items:
            target = getattr(getattr(item, "callspec", None), "params", {}).get(_FIXTURE)
            if target is None:
                continue
            item.stash[TARGET] = target
            item.stash[THRESHOLDS] = markers.own_thresholds(item)
            item.stash[markers.MISSPELT] = misspelt = markers.misspellings(item, known)
            runtime = self._harnesses[target].station.info.runtime
            item.stash[EXPECTED] = markers.expected_failure(item, target, runtime)
            if (reason := markers.exclusion(item, target)) and not (
                misspelt and self._settings.strict
            ):
                item.add_marker(pytest.mark.skip(reason=reason))

    @pytest.hookimpl(tryfirst=True)  # Before the test is skipped.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for message in () if self._settings.strict else item.stash.get(markers.MISSPELT, []):
            item.warn(pytest.PytestWarning(message))

    @contextmanager
    def harness_for(self, request: pytest.FixtureRequest) -> Iterator[Harness]:
        from ..frontend.inputs.randomness import seeded

        name = getattr(request, "param", None)
        if name is None:
            raise ConfigError("name `hil` as an argument, so that the test runs once a target")
        item, settings = request.node, self._settings
        attempt = self._recorder.attempt(item)
        assert attempt

        def on_verdict(verdict: Verdict) -> None:
            attempt.add_verdict(verdict)
            skip_or_refuse(item, verdict, settings)

        def on_failure(question: Question, error: BaseException) -> None:
            attempt.questions.append((error, self._harnesses[name], question))

        observer = Observer(on_verdict, attempt.add_metric, on_failure if settings.shrink else None)
        with (
            seeded(settings.seed),
            raising_weak_checks(item) if settings.strict else nullcontext(),
        ):
            yield self._harnesses[name].observed_by(observer)
        self._exempt_imports_from_collection()
        if attempt.is_passing:  # Again, since the teardown of a fixture may have made checks too.
            self._recorder.gate(attempt.entry)

    def _exempt_imports_from_collection(self) -> None:
        """Walking torch's million objects costs seconds a run, most of it as pytest exits."""
        if len(sys.modules) > self._modules_exempted + _A_LIBRARY_OF_MODULES:
            gc.collect(1)  # The test's own garbage is young. What is old, the imports made.
            gc.freeze()
            atexit.register(gc.unfreeze)  # Or some extension modules report leaks as Python ends.
            self._modules_exempted = len(sys.modules)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        problems = [*item.stash.get(markers.MISSPELT, []), *self._unused]
        if problems and self._settings.strict and TARGET in item.stash:
            refuse(item, "\n".join(problems))
        try:
            return (yield)
        except CannotRun as error:
            skip(str(error))
        except (CheckFailed, HarnessError) as error:
            if not item.config.getoption("fulltrace"):
                _drop_our_frames(error)
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        entry = getattr(report, ENTRY_ATTRIBUTE, None)
        is_pass = entry and report.when == "call" and report.passed
        if is_pass and self._settings.launcher == NO_LAUNCHER and not hasattr(report, "wasxfail"):
            return "passed", ".", "PASSED (host stages only)"
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._unused and self._settings.strict:  # Even if every test was skipped.
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if not hasattr(session.config, "workerinput"):
            with suppress(ConfigError):  # A cache that cannot be trimmed changes no verdict.
                cache = Cache(self._settings.cache_dir)
                cache.prune(self._settings.cache_limit, spare_seconds=_MAY_BE_IN_USE_SECONDS)


def _load_targets(names: tuple[str, ...]) -> dict[str, Target]:
    targets: dict[str, Target] = {}
    for name in names:
        target = load_target(name)
        if targets.setdefault(target.name, target) != target:
            raise ConfigError(f"two different targets are named '{target.name}': rename {name}")
    return targets


def _show_progress(config: pytest.Config) -> None:
    # A copy of standard error, made before tests are captured, so that it stays visible.
    stream = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("\n[hil] %(message)s"))
    logger = progress.logger
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if config.get_verbosity() >= 0 else logging.WARNING)
    logger.propagate = False

    def restore() -> None:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
        stream.close()

    config.add_cleanup(restore)


def _drop_our_frames(error: BaseException) -> None:
    """Ends the traceback at the user's line: the message is the diagnosis."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        if entry.tb_next.tb_frame.f_globals.get("__name__") == "pytest_executorch.api":
            entry.tb_next = None
            error.__cause__, error.__suppress_context__ = None, True
        entry = entry.tb_next
