"""Adds up a score, from chunks of a data set that come in any order."""

import math
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...errors import ConfigError
from ...files import naming_a_full_disk
from ...pte.values import Array, Sample, is_float, type_of
from .score import TOP_METRICS, ChangedAnswer, Losses, Score

_ANSWERS_KEPT = 20
_NO_ANSWER = -1
_OWN_METRIC = "Give a function of the outputs and the labels as metric=."


@dataclass(frozen=True)
class Metric:
    name: str
    # Of the outputs and labels of all samples at once. None for top1 and top5.
    function: Callable[[Sample, Array], float] | None = None


class Scoreboard:
    """It holds counts, and for a function it keeps the outputs and labels in files."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._samples = 0
        self._hits = Counter[str]()
        self._lost = self._gained = 0
        self._has_classes = True
        self._changed = 0
        self._changed_answers: list[ChangedAnswer] = []
        self._labels = _Column("the labels")
        self._outputs: dict[str, dict[int, _Column]] = {}

    def add(
        self, places: Array, numbers: Array, labels: Array, outputs: Mapping[str, list[Array]]
    ) -> None:
        """Each array has a row for each sample: its place here, and its number in the data set."""
        self._samples += len(labels)
        for form, arrays in outputs.items():
            columns = self._outputs.setdefault(form, defaultdict(lambda: _Column("the outputs")))
            for position, array in enumerate(arrays if self._metric.function else ()):
                columns[position].write(places, array)
        if self._metric.function:
            self._labels.write(places, labels)
        try:
            self._count(numbers, labels, outputs)
        except ConfigError:
            if self._metric.function is None:
                raise
            self._has_classes = False

    def score(self) -> Score:
        figures = {form: self._figure(form) for form in self._outputs}
        can_differ = self._has_classes and len(figures) > 1
        return Score(
            metric=self._metric.name,
            samples=self._samples,
            device=figures["device"],
            quantized=figures.get("quantized"),
            float=figures.get("float"),
            changed=self._changed if can_differ else None,
            changed_answers=tuple(self._changed_answers) if can_differ else (),
        )

    def losses(self) -> Losses | None:
        """None without a float model, and for a function, which has no score for each sample."""
        is_known = "float" in self._outputs and self._metric.function is None
        return Losses(self._lost, self._gained) if is_known else None

    def _figure(self, form: str) -> float:
        if self._metric.function is None:
            return self._hits[form] / self._samples
        outputs = [column.mapped() for column in self._outputs[form].values()]
        return self._metric.function(outputs, self._labels.mapped())

    def _count(self, numbers: Array, labels: Array, outputs: Mapping[str, list[Array]]) -> None:
        name, answers, hits = self._metric.name, {}, {}
        for form, arrays in outputs.items():
            best, classes = _best_classes(arrays, name)
            wanted = _class_numbers(labels, numbers, classes, name)
            answers[form], hits[form] = best[:, 0], (best == wanted[:, None]).any(axis=1)
            self._hits[form] += int(hits[form].sum())
        if "float" in hits:
            self._lost += int((hits["float"] & ~hits["device"]).sum())
            self._gained += int((hits["device"] & ~hits["float"]).sum())
        rows = np.flatnonzero((np.stack([*answers.values()]) != answers["device"]).any(axis=0))
        self._changed += len(rows)
        for row in rows[:_ANSWERS_KEPT]:
            chosen = {form: int(answers[form][row]) for form in answers}
            known = (chosen.get("float"), chosen.get("quantized"), chosen["device"])
            self._changed_answers.append(ChangedAnswer(int(numbers[row]), int(wanted[row]), *known))
        self._changed_answers.sort(key=lambda one: one.sample)
        del self._changed_answers[_ANSWERS_KEPT:]


def _best_classes(outputs: list[Array], metric: str) -> tuple[Array, float]:
    """For each sample the classes that count, the best first. Also how many classes there are."""
    if len(outputs) != 1:
        raise ConfigError(
            f"{metric} scores one output, and there are {len(outputs)}. {_OWN_METRIC}"
        )
    (output,), top = outputs, TOP_METRICS.get(metric, 1)
    rows = output.reshape(len(output), -1)
    classes = rows.shape[1]
    if not is_float(output) and classes == top == 1:  # The model has chosen already.
        return rows.astype(np.int64), math.inf
    if not is_float(output) or classes <= top or classes not in output.shape[1:]:
        raise ConfigError(
            f"{metric} needs a score for each of more than {top} classes, and a sample's output "
            f"is {type_of(output[0, ...])}. {_OWN_METRIC}"
        )
    rows = rows.astype(float)
    best = np.argsort(-rows, axis=1, kind="stable")[:, :top]
    return np.where(np.isnan(rows).any(axis=1, keepdims=True), _NO_ANSWER, best), classes


def _class_numbers(labels: Array, numbers: Array, classes: float, metric: str) -> Array:
    if labels.size != len(labels):
        raise ConfigError(
            f"{metric} needs one class number a sample, and a label is {type_of(labels[0])}. "
            "If it is one-hot, take its argmax."
        )
    values = labels.ravel().astype(float)
    is_class = (values >= 0) & (values < classes) & (values == values.round())
    if not is_class.all():
        row = int(is_class.argmin())
        known = "0, 1, 2 and so on" if classes == math.inf else f"0 to {classes - 1}"
        raise ConfigError(
            f"sample {numbers[row]} has the label {values[row]:g}, but the classes are {known}"
        )
    return values.astype(np.int64)


class _Column:
    """An array in a file, with a row for each sample."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._first: Array | None = None
        self._rows = 0

    def write(self, places: Array, rows: Array) -> None:
        if self._first is None:
            self._first = rows[0, ...].copy()
        if type_of(rows[0, ...]) != type_of(self._first):
            raise ConfigError(
                f"{self._what} of the samples differ, {type_of(self._first)} and "
                f"{type_of(rows[0, ...])}, so a metric cannot be given them as one tensor"
            )
        self._rows += len(rows)
        with naming_a_full_disk("keeping the outputs"):
            for row, place in enumerate(places):
                self._file.seek(int(place) * self._first.nbytes)
                self._file.write(rows[row, ...].tobytes())
            self._file.flush()

    def mapped(self) -> Array:
        """Whatever the caller writes to it stays out of the file."""
        assert self._first is not None
        shape = (self._rows, *self._first.shape)
        return np.asarray(np.memmap(self._file, self._first.dtype, "c", shape=shape))
