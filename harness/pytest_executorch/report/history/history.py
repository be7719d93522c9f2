"""What many runs show: steps with their causes, unsteady tests and troubled boards."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from ...text import counted, first
from ..combine import damaged
from ..findings import recoveries
from ..layer_changes import changed_layers, figures_of
from ..stored.schema import Bench
from .reading import METRICS, SlimCheck, layers_in, read_slim
from .runs import PastRun, Subject, Test, read_runs, subjects
from .series import Series, Step, series_in

_LAYERS_SHOWN = 3
EXPLAINED_STEPS = 30  # Of one run. An upgrade may move every metric of every test.


@dataclass(frozen=True)
class Move:
    """The steps that one run shows first, the largest first."""

    run: PastRun
    before: PastRun
    steps: list[Step]
    upgrades: list[str]


@dataclass(frozen=True)
class History:
    runs: list[PastRun]
    series: list[Series]
    moves: list[Move]  # The latest first.
    unsteady: list[str]
    recoveries: list[str]

    @property
    def headline(self) -> str:
        tests = {test for run in self.runs for test in run.outcomes}
        moved = sum(bool(one.steps or one.creeps) for one in self.series)
        return (
            f"{counted(len(self.runs), 'run')} of {counted(len(tests), 'test')}, from "
            f"{self.runs[0].label} to {self.runs[-1].label}: {moved:,} of "
            f"{counted(len(self.series), 'metric')} moved"
        )


def history_of(paths: Sequence[Path], wanted: str = "") -> History:
    runs = read_runs(paths, wanted)
    series, steps = list(series_in(runs)), defaultdict[int, list[Step]](list)
    for step in (step for one in series for step in one.steps):
        steps[step.after].append(step)

    @lru_cache(maxsize=4)
    def checks_of(number: int) -> dict[Subject, SlimCheck]:
        return dict(
            pair for entry in read_slim(runs[number].path).tests for pair in subjects(entry)
        )

    moves = []
    for number, own in sorted(steps.items(), reverse=True):
        own.sort(key=lambda step: (not step.is_worse, -step.size))
        for step in (one for one in own[:EXPLAINED_STEPS] if one.series.metric in METRICS):
            sides = [
                (runs[at], checks_of(at).get(step.series.subject)) for at in (step.before, number)
            ]
            step.causes = _causes(step, sides)
        before = runs[number - 1]
        moves.append(Move(runs[number], before, own, [*_upgrades(before, runs[number])]))
    events = [event for run in runs for event in run.events]
    return History(runs, series, moves, [*_unsteady(runs)], recoveries(events))


def _causes(step: Step, sides: list[tuple[PastRun, SlimCheck | None]]) -> list[str]:
    before, now = (layers_in(check, run.path) if check else [] for run, check in sides)
    try:
        layers = changed_layers(step.series.metric, figures_of(before), figures_of(now), now)
    except ValidationError as error:
        raise damaged(error) from None
    causes = first(layers, _LAYERS_SHOWN)
    old, new = (run.measurements.get(step.series.subject) for run, _ in sides)
    if old and new:
        if old.toolchain != new.toolchain:
            causes.append(f"the compiler was {old.toolchain}, and is now {new.toolchain}")
        if old.libraries and old.libraries != new.libraries:
            causes.append("ExecuTorch's libraries changed")
        if old.program and old.program == new.program:
            causes.append("the program is the same, byte for byte")
    return causes


def _upgrades(before: PastRun, now: PastRun) -> Iterator[str]:
    for name, version in now.versions.items():
        if before.versions.get(name, version) != version:
            yield f"{name} went from {before.versions[name]} to {version}"


def _unsteady(runs: Sequence[PastRun]) -> Iterator[str]:
    """A tree with changes is not the commit, and so proves nothing."""
    commits = defaultdict[str, list[PastRun]](list)
    for run in runs:
        if run.source and run.source.is_clean:
            commits[run.source.commit].append(run)
    for same in (one for one in reversed(commits.values()) if one[1:]):
        results = defaultdict[Test, list[tuple[bool, str | None]]](list)
        for run in same:
            for test, outcome in run.outcomes.items():
                results[test].append(outcome)
        for (nodeid, *bench), outcomes in results.items():
            if len({has_passed for has_passed, _ in outcomes}) > 1:
                passes, failures = (
                    _where([board for has_passed, board in outcomes if has_passed == wanted])
                    for wanted in (True, False)
                )
                place = f"{nodeid} on {Bench(*bench)}, at {same[0].label}"
                yield f"{place}: passed {passes}; failed {failures}"


def _where(boards: list[str | None]) -> str:
    counts = Counter(boards).items()
    return ", ".join(
        counted(count, "time") + (f" on {board}" if board else "") for board, count in counts
    )
