"""Takes a data set through `verify` a chunk at a time, and scores the outputs."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import CannotRun, ConfigError
from ...progress import announce
from ...protocol.messages import Usage
from ...pte.method import TensorSpec
from ...pte.values import Array, Sample, Samples, type_of
from ..case import Case
from ..plan import Plan, verify
from ..verdict import DeviceRun, Verdict
from .limits import AccuracyLimits
from .score import Shard
from .scoring import Metric, Scoreboard

CHUNK_CALLS = 256
JUDGED_IN_A_CHUNK = 8

_CHUNK_OUTPUT_BYTES = 8 << 20
_FEWEST_CALLS = 16


@dataclass(frozen=True)
class Evaluation:
    make_case: Callable[[Iterable[Sample]], Case]
    first: Case  # Of the first call alone.
    calls: Samples  # Each call's inputs, and then its labels. Only the last may have fewer.
    metric: Metric
    limits: AccuracyLimits
    shard: Shard | None = None

    def __post_init__(self) -> None:
        if self.limits.max_drop is not None and not _references(self.first):
            raise ConfigError(
                "max_drop needs a model to drop from, and a ready program has none: "
                "pass it as reference=, or give minimum="
            )
        if self.shard and self.first.method.state:
            raise ConfigError("a model with state cannot be sharded: each sample needs the earlier")
        if self.shard and self.shard.count > len(self.calls):
            raise ConfigError(
                f"the data set fills only {len(self.calls)} calls, too few for "
                f"{self.shard.count} shards"
            )

    def verdict(self, plan: Plan) -> Verdict:
        """That of the first chunk to fail, or else one for them all, with their score."""
        own = range(len(self.calls))
        own = own[self.shard.index :: self.shard.count] if self.shard else own
        size = len(self._labels(0))
        total, done = (len(own) - 1) * size + len(self._labels(own[-1])), 0
        board, whole = Scoreboard(self.metric), None
        with announce(lambda: f"evaluating on {plan.target.name}: {done:,} of {total:,} samples"):
            for places in self._chunks(len(own)):
                chunk = [own[place] for place in places]
                numbers = [number * size for number in chunk]
                case = self.make_case(self.calls[number][:-1] for number in chunk)
                case = case.as_chunk(numbers, JUDGED_IN_A_CHUNK)
                verdict = verify(case, plan.without("quantize", "rounding") if whole else plan)
                if not verdict.passed:
                    return replace(verdict, warnings=(whole or verdict).warnings)
                if verdict.on_target is None:
                    unscored = "not scored, since the launcher is 'none'. The host stages passed."
                    return replace(verdict, error=CannotRun(unscored))
                assert verdict.on_target.outputs
                labels = [self._labels(number) for number in chunk]
                counts = [len(one) for one in labels]
                forms = _references(case) | {"device": verdict.on_target.outputs}
                board.add(
                    _spans(places * size, counts),
                    _spans(numbers, counts),
                    _joined(labels, "the labels"),
                    {form: _by_sample(case, calls, counts, size) for form, calls in forms.items()},
                )
                whole, done = _merged(whole, verdict) if whole else verdict, done + sum(counts)
        assert whole
        score = replace(board.score(), shard=self.shard)
        faults = self.limits.judge(score, board.losses(), whole.where)
        return replace(whole, score=score, faults=faults)

    def _labels(self, call: int) -> Array:
        return np.asarray(self.calls[call][-1])

    def _chunks(self, calls: int) -> list[Array]:
        """Equal and drawn at random, so that each is like the whole even if that is sorted."""
        method = self.first.method
        if method.state:  # A new chunk is a new load, which would forget it.
            return [np.arange(calls)]
        size = sum(spec.nbytes for spec in method.outputs if isinstance(spec, TensorSpec))
        most = min(max(_CHUNK_OUTPUT_BYTES // max(size, 1), _FEWEST_CALLS), CHUNK_CALLS)
        # The first sample stays first, since the cost is its own. RandomState's draws never change.
        order = np.append(0, np.random.RandomState(0).permutation(calls - 1) + 1)
        return [np.sort(chunk) for chunk in np.array_split(order, math.ceil(calls / most))]


def _references(case: Case) -> dict[str, Samples]:
    references = case.references
    found = {"float": references.floats} if references.floats else {}
    if references.expected and references.source != "own":
        found[references.kind] = references.expected
    return found


def _spans(starts: Iterable[int], counts: Sequence[int]) -> Array:
    pairs = zip(starts, counts, strict=True)
    return np.concatenate([np.arange(start, start + count) for start, count in pairs])


def _by_sample(case: Case, calls: Samples, counts: Sequence[int], size: int) -> list[Array]:
    """Each output with a row for each sample, and none for those that only filled a call."""

    def rows(name: str, value: object, count: int) -> Array:
        if not isinstance(value, np.ndarray | int | float):
            raise ConfigError(f"{name} is {value!r:.60}, and only numbers can be scored")
        array = np.asarray(value)
        if array.shape[:1] == (size,):
            return array[:count]
        if size == 1:
            return array[None]
        raise ConfigError(f"{name} is {type_of(array)}, with no row for each of {size} samples")

    return [
        _joined([rows(one.name, *pair) for pair in zip(values, counts, strict=True)], one.name)
        for one, values in zip(case.outputs, zip(*calls, strict=True), strict=True)
        if not one.is_input
    ]


def _joined(arrays: list[Array], what: str) -> Array:
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        one, other, *_ = sorted(map(list, shapes))
        raise ConfigError(f"the shape of {what} varies with the sample: {one} and {other}")
    return np.concatenate(arrays)


def _merged(whole: Verdict, chunk: Verdict) -> Verdict:
    """The first chunk's verdict, with the largest errors and high-water marks of them all."""
    assert whole.on_target
    assert chunk.on_target
    drifts = [one for one in (whole.drift, chunk.drift) if one]
    drift = drifts and replace(drifts[0], steps=max(one.steps or 0 for one in drifts) or None)
    runs = (_merged_runs(whole.on_target, chunk.on_target), *whole.runs[1:])
    return replace(whole, runs=runs, drift=drift or None)


def _merged_runs(whole: DeviceRun, chunk: DeviceRun) -> DeviceRun:
    assert whole.execution
    assert chunk.execution
    both = [*whole.comparisons, *chunk.comparisons]
    worst = [
        max((one for one in both if one.output == output), key=lambda one: getattr(one, figure))
        for output in dict.fromkeys(one.output for one in both)
        for figure in ("error", "tolerance_used")
    ]
    first, later = whole.execution.usage, chunk.execution.usage
    usage = Usage(*map(max, first, later))._replace(npu_cycles=first.npu_cycles)
    return replace(whole, comparisons=worst, execution=replace(whole.execution, usage=usage))
