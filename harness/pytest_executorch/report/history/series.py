"""Each metric's values over the runs, and the steps in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from ...measure.table import GAUGES
from ...text import check_label, figure
from ..stored.schema import Bench
from ..thresholds import parse_threshold
from .reading import METRICS
from .runs import Measurement, PastRun, Subject

# With Gaussian noise, about one change in a million is this many times the median one.
_NOISE_FACTOR = 7
_FEWEST_CHANGES_FOR_NOISE = 4


@dataclass
class Step:
    series: "Series"
    before: int  # The numbers of two runs.
    after: int
    old: float
    new: float
    causes: list[str] = field(default_factory=list)

    @property
    def is_worse(self) -> bool:
        return (self.new > self.old) != self.series.is_higher_better

    @property
    def size(self) -> float:
        return abs(self.new - self.old) / (abs(self.old) or 1)

    def __str__(self) -> str:
        return f"{self.series.metric} {self.series.change(self.old, self.new)}"


@dataclass
class Series:
    subject: Subject
    metric: str
    unit: str
    is_higher_better: bool
    runs: Sequence[int]
    values: Sequence[float]
    least_step: float = 0
    steps: list[Step] = field(default_factory=list)
    creeps: bool = False  # It ends far from where it began, with no step.

    def __post_init__(self) -> None:
        if not self.varies:
            return
        changes = [abs(new - old) for old, new in pairwise(self.values)]
        noise = median(changes) if len(changes) >= _FEWEST_CHANGES_FOR_NOISE else 0
        least = max(_NOISE_FACTOR * noise, self.least_step)
        self.steps = [
            Step(self, self.runs[at], self.runs[at + 1], self.values[at], self.values[at + 1])
            for at, change in enumerate(changes)
            if change > least
        ]
        self.creeps = not self.steps and abs(self.values[-1] - self.values[0]) > least

    @property
    def varies(self) -> bool:
        return self.values.count(self.values[0]) < len(self.values)

    def change(self, old: float, new: float) -> str:
        share = f" ({(new - old) / abs(old):+.1%})" if old and self.unit != "dB" else ""
        return f"{figure(old)} -> {figure(new)}{self.unit and ' '}{self.unit}{share}"


def title_of(subject: Subject) -> str:
    nodeid, *bench = subject.test
    is_only = subject.name is None and subject.number == 1
    check = "" if is_only else f", {check_label(subject.number, subject.name)}"
    return f"{nodeid}{check} on {Bench(*bench)}"


def series_in(runs: Sequence[PastRun]) -> Iterator[Series]:
    measured = defaultdict[Subject, dict[int, Measurement]](dict)
    recorded = defaultdict[tuple[Subject, str], dict[int, tuple[float, bool]]](dict)
    for number, run in enumerate(runs):
        for subject, measurement in run.measurements.items():
            measured[subject][number] = measurement
        for (test, name), one in run.recorded.items():
            recorded[Subject(test, None, 1), name][number] = one
    for subject, by_run in measured.items():
        yield from _of_a_check(subject, by_run)
    for (subject, name), points in recorded.items():
        values, directions = zip(*points.values(), strict=True)
        yield Series(subject, name, "", directions[-1], list(points), values)


def _of_a_check(subject: Subject, by_run: dict[int, Measurement]) -> Iterator[Series]:
    numbers, measurements = list(by_run), list(by_run.values())
    columns = zip(*(one.figures for one in measurements), strict=True)
    last = measurements[-1]
    for metric, column in zip(METRICS, columns, strict=True):
        if (absent := column.count(None)) == len(column):
            continue
        gauge, runs = GAUGES[metric], numbers
        if absent:
            runs = [run for run, value in zip(numbers, column, strict=True) if value is not None]
            column = tuple(value for value in column if value is not None)
        unit = (by_run[runs[-1]].cost_unit or "") if metric == "cost" else gauge.unit
        unit += " by estimate" * (gauge.is_velas or metric in last.estimated)
        # The last digits of these vary with the host's CPU.
        least = parse_threshold(gauge.threshold).amount if gauge.follows_weights else 0
        yield Series(subject, metric, unit, gauge.is_higher_better, runs, column, least)
