"""The markers: limiting a test to some targets, and expecting it to fail at a stage."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import pytest

from ..errors import FAILURE_STAGES

_TARGETS = "hil_targets"
_XFAIL = "hil_xfail"


class ExpectedFailure(NamedTuple):
    stage: str
    reason: str


def declare(config: pytest.Config) -> None:
    for line in (
        f"{_TARGETS}(*names): run only on these targets; * and ? are wildcards",
        f"{_XFAIL}(stage, targets=, runtime=, executorch=, reason=): must fail at that stage",
    ):
        config.addinivalue_line("markers", line)


def exclusion(item: pytest.Item, target: str) -> str | None:
    """Why the test is not for this target, if it is not."""
    for marker in item.iter_markers(_TARGETS):
        if not marker.args or marker.kwargs:
            raise pytest.UsageError(f"{item.nodeid}: write {_TARGETS}('corstone-300', ...)")
        if not _matches(target, marker.args):
            return f"only for {', '.join(marker.args)}"
    return None


def expected_failure(item: pytest.Item, target: str, runtime: str) -> ExpectedFailure | None:
    for marker in item.iter_markers(_XFAIL):
        try:
            expected = _applicable(target, runtime, *marker.args, **marker.kwargs)
        except (TypeError, ValueError) as error:
            problem = str(error).replace("_applicable()", "it")
            raise pytest.UsageError(f"{item.nodeid}: {_XFAIL}: {problem}") from None
        if expected:
            return expected
    return None


def _applicable(
    target: str,
    running: str,
    /,
    stage: str,
    *,
    targets: str | Iterable[str] | None = None,
    runtime: str | None = None,
    executorch: str | None = None,
    reason: str = "",
) -> ExpectedFailure | None:
    from packaging.specifiers import SpecifierSet

    from ..config.settings import RUNTIMES
    from ..versions import installed

    if stage not in FAILURE_STAGES:
        raise ValueError(f"unknown stage {stage!r}. Known: {', '.join(FAILURE_STAGES)}.")
    if runtime not in (None, *RUNTIMES):
        raise ValueError(f"unknown runtime {runtime!r}. Known: {', '.join(RUNTIMES)}.")
    if runtime not in (None, running):
        return None
    if executorch and not SpecifierSet(executorch).contains(installed("executorch") or "0", True):
        return None
    if targets is not None and not _matches(target, targets):
        return None
    return ExpectedFailure(stage, reason)


def _matches(target: str, patterns: str | Iterable[str]) -> bool:
    listed = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatchcase(target, pattern.lower()) for pattern in listed)
