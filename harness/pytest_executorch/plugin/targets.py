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
from ..api import Harness
from ..cache import Cache
from ..config.settings import NO_LAUNCHER, PytestSettings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.no_launcher import UNREACHED_STAGES
from ..device.unused import unused_settings
from ..errors import CannotRun, CheckFailed, ConfigError, HarnessError, failure_stage
from ..report.stored.schema import Recorded
from ..verify.verdict import Verdict
from ..versions import installed
from . import markers
from .recording import ENTRY_ATTRIBUTE, RECORDED, TARGET, THRESHOLDS, VERDICTS
from .reporting import register_reporting, withdraw_last_report
from .strict import Strictness, was_refused
from .testers import UpstreamPlugin

_FIXTURE = "hil"
_MAY_BE_IN_USE_SECONDS = 600
_A_LIBRARY_OF_MODULES = 300


class TargetsPlugin:
    def __init__(self, config: pytest.Config, settings: PytestSettings) -> None:
        self._settings = settings
        self._modules_exempted = 0
        if settings.gdb and config.getoption("numprocesses", None):
            raise pytest.UsageError("--hil-gdb holds one test at a time: add -n0")
        try:
            withdraw_last_report(config, settings)
            self._harnesses = {
                name: Harness(target, **settings.harness_keywords)
                for name, target in _load_targets(settings.targets).items()
            }
        except HarnessError as error:
            raise pytest.UsageError(str(error)) from None
        self._overviews = [harness.device.overview for harness in self._harnesses.values()]
        for harness in self._harnesses.values():
            config.add_cleanup(harness.close)
        devices = [harness.device for harness in self._harnesses.values()]
        self._unused = list(unused_settings(settings, devices))
        self._strictness = Strictness(self._unused) if settings.strict else None
        if self._strictness:
            config.pluginmanager.register(self._strictness)
        if settings.upstream:
            try:
                upstream = UpstreamPlugin(config, settings, devices, self._strictness)
            except HarnessError as error:
                raise pytest.UsageError(str(error)) from None
            config.pluginmanager.register(upstream)
        _show_progress(config)
        register_reporting(config, settings, self._overviews, self._unused)

    def pytest_report_header(self) -> list[str]:
        settings = self._settings
        strict = ", strict" if settings.strict else ""
        lines = [f"hil: executorch {installed('executorch')}, seed {settings.seed}{strict}"]
        for one in self._overviews:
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
            self._expected_failure(item)  # A malformed marker stops the run here.
            if (reason := markers.exclusion(item, target)) and not (misspelt and self._strictness):
                item.add_marker(pytest.mark.skip(reason=reason))

    @pytest.hookimpl(tryfirst=True)  # Before the test is skipped.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for message in () if self._strictness else item.stash.get(markers.MISSPELT, []):
            item.warn(pytest.PytestWarning(message))

    @contextmanager
    def harness_for(self, request: pytest.FixtureRequest) -> Iterator[Harness]:
        from ..frontend.inputs.randomness import seeded

        name = getattr(request, "param", None)
        if name is None:
            raise ConfigError("name `hil` as an argument, so that the test runs once a target")
        gathered: list[Verdict] = []
        recorded: dict[str, Recorded] = {}
        item, strict = request.node, self._strictness

        def observe(verdict: Verdict) -> None:
            gathered.append(verdict)
            if strict:
                strict.judge(item, verdict)
            if isinstance(verdict.error, CannotRun):
                raise pytest.skip.Exception(str(verdict.error), _use_item_location=True)

        def keep(metric: str, one: Recorded) -> None:
            if metric in recorded:
                raise ConfigError(f"'{metric}' is recorded twice: give each value its own name")
            recorded[metric] = one

        item.stash[VERDICTS], item.stash[RECORDED] = gathered, recorded
        harness = self._harnesses[name].observed_by(observe, keep)
        try:
            with (
                seeded(self._settings.seed),
                strict.raising_weak_checks(item) if strict else nullcontext(),
            ):
                yield harness
        finally:
            gathered.clear()  # Items live as long as the run, and verdicts hold arrays.
            recorded.clear()  # A rerun starts afresh.
            self._exempt_imports_from_collection()

    def _exempt_imports_from_collection(self) -> None:
        """Walking torch's million objects costs seconds a run, most of it as pytest exits."""
        if len(sys.modules) > self._modules_exempted + _A_LIBRARY_OF_MODULES:
            gc.collect()
            gc.freeze()
            atexit.register(gc.unfreeze)  # Or some extension modules report leaks as Python ends.
            self._modules_exempted = len(sys.modules)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        except CannotRun as error:
            raise pytest.skip.Exception(str(error), _use_item_location=True) from None
        except (CheckFailed, HarnessError) as error:
            if not item.config.getoption("fulltrace"):
                _drop_our_frames(error)
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        expected = self._expected_failure(item)
        if expected is None or call.when != "call" or was_refused(report):
            return report
        reason = f"expected to fail at stage '{expected.stage}'"
        reason += f": {expected.reason}" if expected.reason else ""
        if report.passed:
            report.outcome, report.longrepr = "failed", f"[XPASS(strict)] {reason}"
        elif call.excinfo and failure_stage(call.excinfo.value) == expected.stage:
            report.outcome, report.wasxfail = "skipped", reason
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        entry = getattr(report, ENTRY_ATTRIBUTE, None)
        is_pass = entry and report.when == "call" and report.passed
        if is_pass and self._settings.launcher == NO_LAUNCHER and not hasattr(report, "wasxfail"):
            return "passed", ".", "PASSED (host stages only)"
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):
            with suppress(ConfigError):  # A cache that cannot be trimmed changes no verdict.
                cache = Cache(self._settings.cache_dir)
                cache.prune(self._settings.cache_limit, spare_seconds=_MAY_BE_IN_USE_SECONDS)

    def _expected_failure(self, item: pytest.Item) -> markers.ExpectedFailure | None:
        for one in self._overviews:
            if one.target == item.stash.get(TARGET, None):
                expected = markers.expected_failure(item, one.target, one.runtime)
                is_unreached = expected and expected.stage in UNREACHED_STAGES
                return None if is_unreached and one.launcher == NO_LAUNCHER else expected
        return None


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
