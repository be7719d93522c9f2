"""The markers: limiting a test to some targets, expecting it to fail, and its own thresholds."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

import pytest

from ..errors import suggestion
from ..fault import STAGES

MISSPELT = pytest.StashKey[list[str]]()

_TARGETS = "hil_targets"
_XFAIL = "hil_xfail"
_THRESHOLDS = "hil_thresholds"
_NEAR_MISS = 0.7  # Of difflib's likeness, which is 0.75 for "hots" and "host".


class ExpectedFailure(NamedTuple):
    stage: str
    reason: str


def declare(config: pytest.Config) -> None:
    for line in (
        f"{_TARGETS}(*names): run only on these targets; * and ? are wildcards",
        f"{_XFAIL}(stage, targets=, runtime=, executorch=, reason=): must fail at that stage",
        f"{_THRESHOLDS}(metric=threshold, ...): this test's own thresholds against the baseline",
    ):
        config.addinivalue_line("markers", line)


def exclusion(item: pytest.Item, target: str) -> str | None:
    """Why the test is not for this target, if it is not."""
    for marker in item.iter_markers(_TARGETS):
        if not _matches(target, marker.args):
            return f"only for {', '.join(marker.args)}"
    return None


def misspellings(item: pytest.Item, known: Collection[str]) -> list[str]:
    """A name that is like no known one passes for a target of the user's, in another run."""
    return [
        f"{marker} names '{pattern}', which matches no known target. Did you mean "
        f"'{nearest}'? If it is a target of your own, give its name with --hil-other-target."
        for marker, pattern in _patterns(item)
        if not any(_matches(name, pattern) for name in known)
        for nearest in get_close_matches(pattern.lower(), known, n=1, cutoff=_NEAR_MISS)
    ]


def _patterns(item: pytest.Item) -> Iterator[tuple[str, str]]:
    """Each target that a marker names, after the marker's own name."""
    for marker in item.iter_markers(_TARGETS):
        if not marker.args or marker.kwargs or not _are_names(marker.args):
            raise pytest.UsageError(f"{item.nodeid}: write {_TARGETS}('corstone-300', ...)")
        yield from ((_TARGETS, pattern) for pattern in marker.args)
    for marker in item.iter_markers(_XFAIL):
        given = marker.kwargs.get("targets") or ()
        if not _are_names(listed := [given] if isinstance(given, str) else given):
            raise pytest.UsageError(f"{item.nodeid}: {_XFAIL}: targets takes a list of names")
        yield from ((_XFAIL, pattern) for pattern in listed)


def _are_names(given: object) -> bool:
    return isinstance(given, Collection) and all(isinstance(name, str) for name in given)


def own_thresholds(item: pytest.Item) -> dict[str, str]:
    """The marker nearest to the test wins, metric by metric."""
    from ..measure.table import GAUGES
    from ..report.thresholds import parse_gated

    found: dict[str, str] = {}
    for marker in item.iter_markers(_THRESHOLDS):
        try:
            if marker.args or not marker.kwargs:
                raise ValueError("it takes keywords, as in cost='10%'")
            for metric, given in marker.kwargs.items():
                if metric not in GAUGES:
                    known = suggestion(metric, GAUGES)
                    raise ValueError(f"unknown metric '{metric}'. {known}")
                found.setdefault(metric, parse_gated(given).text)
        except ValueError as error:
            raise pytest.UsageError(f"{item.nodeid}: {_THRESHOLDS}: {error}") from None
    return found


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

    if stage not in STAGES:
        raise ValueError(f"unknown stage {stage!r}. Known: {', '.join(STAGES)}.")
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
