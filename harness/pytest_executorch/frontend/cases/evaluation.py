"""Makes an evaluation of whatever a test gives to `evaluate`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ...cache import digest
from ...errors import ConfigError
from ...progress import announce
from ...pte.values import Array, Sample
from ...report.recorded import finite_number
from ...verify.accuracy.evaluation import Evaluation
from ...verify.accuracy.limits import AccuracyLimits
from ...verify.accuracy.score import TOP_METRICS, Shard
from ...verify.accuracy.scoring import Metric
from ...verify.case import Case
from ...verify.criteria import is_count
from ..compiler.compilation import Compiler
from ..graph.fingerprint import samples_key
from ..graph.structure import InputsLike, as_returned
from ..graph.tensors import to_torch
from ..inputs.datasets import LabelledData
from ..options import Options
from .checks import Subject, case_maker

MetricLike = str | Callable[[Any, Any], Any]


def metric_name(metric: MetricLike) -> str:
    if callable(metric):
        function = getattr(metric, "func", metric)  # Of a partial.
        return f"{getattr(function, '__name__', type(function).__name__)}()"
    if not isinstance(metric, str) or metric not in TOP_METRICS:
        raise ConfigError(
            f"metric must be 'top1', 'top5' or a function of outputs and labels, not {metric!r:.60}"
        )
    return metric


def evaluation_of(
    compiler: Compiler,
    subject: Subject,
    dataset: object,
    inputs: InputsLike | None,
    metric: MetricLike,
    limits: AccuracyLimits,
    shard: tuple[int, int] | None,
    options: Options,
) -> Evaluation:
    reason = "is for check: evaluate runs its data set, and nothing else"
    options.refuse(("samples", "perturb", "expected"), reason)
    options.refuse(("feedback",), "is for check: the samples of a data set stand alone")
    if shard is not None and not _is_shard(shard):
        raise ConfigError(f"shard must be (index, count), from (0, 4) to (3, 4), not {shard!r:.60}")
    with announce("reading the data set"):
        data = LabelledData(dataset, inputs, compiler.settings.seed)
    if options.compiling.calibration is dataset:  # It may be a generator, which is now used up.
        calibration = (data.inputs_of(call[:-1]) for call in data.calls)
        options = replace(options, compiling=replace(options.compiling, calibration=calibration))
    maker = case_maker(compiler, subject, data.example, options)

    def make_case(calls: Iterable[Sample]) -> Case:
        return maker(map(data.inputs_of, calls))

    first, own_shard = make_case([data.calls[0][:-1]]), None
    if shard is not None:
        whole = digest(first.program.pte, first.method.name, samples_key(data.calls))
        own_shard = Shard(int(shard[0]), int(shard[1]), whole)

    def measure(outputs: Sample, labels: Array) -> float:
        assert callable(metric)
        value = metric(as_returned(first.program, first.method, outputs), to_torch(labels))
        if (number := finite_number(value)) is None:
            raise ConfigError(f"{limits.metric} must give one finite number, not {value!r:.60}")
        return float(number)

    scored_by = Metric(limits.metric, measure if callable(metric) else None)
    return Evaluation(make_case, first, data.calls, scored_by, limits, own_shard)


def _is_shard(shard: Any) -> bool:
    is_pair = isinstance(shard, tuple | list) and len(shard) == 2 and all(map(is_count, shard))
    return is_pair and shard[0] < shard[1]
