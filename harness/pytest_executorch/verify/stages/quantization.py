"""The quantize stage: how much of the float model quantization leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...fault import Fault, Figure, Kind
from ...pte.outputs import Output
from ...pte.values import Sample, Samples
from ..case import Case
from ..compare import column, sqnr_db
from ..criteria import DEFAULT_SQNR_DB
from ..verdict import DeviceRun, Verdict
from ..wording import AddedError, added_by_quantization, error_table
from .damage import (
    are_few,
    collapsed_slice,
    compare_answers,
    damaged_scores,
    drowned_samples,
    quiet_samples,
    usual_sqnr_db,
)
from .lost_writes import judge_lost_writes
from .weak_data import is_clipped, weak_data

# For each output: its values in some samples, from the float and from the quantized model.
_Columns = Sequence[tuple[Output, Sample, Sample]]

_NAMED = 8
_RANGE_IN_USUAL_SIZES = 8
_CALIBRATE = "Calibrate on data like the inputs, and look for outliers in it."
_FAR = "the quantized outputs are far from the float reference"
_SAME = "Was it made from this very model, and calibrated on data like the inputs?"
_PASS_STATE = (
    "convert_pt2e takes a buffer that feeds an int8 operator for a constant. Make the state an "
    'input and an output of the model, or use flow="portable".'
)


def judge_passes(case: Case, verdict: Verdict) -> Verdict:
    fault = case.graphs.faulty_pass() if case.graphs else None
    return verdict.failing(fault) if fault else verdict


def judge_quantization(case: Case, verdict: Verdict) -> Verdict:
    verdict, quantized = verdict.warning(*weak_data(case)), case.references.expected
    verdict = verdict if quantized is None else _judge(case, verdict, quantized)
    return judge_lost_writes(case, verdict, "quantize") if verdict.passed else verdict


def judge_by_sqnr_alone(case: Case, verdict: Verdict, run: DeviceRun) -> Verdict:
    """With no quantized reference, the device's outputs stand in for it."""
    judged = _judge(case, verdict, run.outputs or ())
    if judged.fault is None:
        return verdict if verdict.runs else judged
    hint = "Python cannot run the program here, so either quantization or a kernel is the cause."
    summary = f"on {run.where}, {judged.fault.summary}"
    fault = replace(judged.fault, stage="device", summary=summary, hints=(hint,))
    return replace(verdict, sqnr_db=judged.sqnr_db, faults=[fault])


def judge_in_use(case: Case, verdict: Verdict, run: DeviceRun) -> Verdict:
    """With its own state, a device may end further from the float model than the reference did."""
    return replace(_judge(case, verdict, run.outputs or ()), warnings=verdict.warnings)


def _judge(case: Case, verdict: Verdict, quantized: Samples) -> Verdict:
    every, floor = range(len(case.references.floats)), case.min_sqnr_db
    clipped = [number for number in every[1:] if is_clipped(case, number)]
    numbers = sorted({*every} - {*clipped})
    columns = _columns(case, quantized, numbers)
    lowest = _lowest_sqnr(columns)
    verdict = replace(verdict, sqnr_db=lowest[0] if lowest else None)
    if floor is None:
        return verdict
    verdict = verdict.warning(*_clipping(case, _columns(case, quantized, clipped), clipped, floor))
    if case.graphs and case.graphs.frozen_state:
        names = " and ".join(f"'{name}'" for name in case.graphs.frozen_state)
        cause = f"what one call writes to the buffer {names}, the next no longer reads"
        return _damaged(case, verdict, Kind.FROZEN_STATE, cause)
    low = [one for one in columns if (ratio := sqnr_db(*one[1:])) is not None and ratio < floor]
    if lowest := _lowest_sqnr([one for one in low if not _is_only_near_zero(case, *one)]):
        cause = f"{lowest[1]} has an SQNR of {lowest[0]:.1f} dB, below min_sqnr_db={floor:g}"
        return _damaged(case, verdict, Kind.LOW_SQNR, cause)
    if changed := next(_changed_answers(case, columns, numbers, floor), None):
        return _damaged(case, verdict, Kind.CHANGED_ANSWERS, *changed)
    return verdict.warning(*_collapses(columns), *_drowned(case, columns, numbers, floor))


def _is_only_near_zero(case: Case, output: Output, floats: Sample, quantized: Sample) -> bool:
    """A few elements may all happen to be small. Their error is then held against usual ones."""
    if case.min_sqnr_db != DEFAULT_SQNR_DB or not are_few(floats):
        return False
    typical = case.graphs.typical_outputs() if case.graphs else ()
    values = column(typical, case.outputs.index(output)) if typical else []
    if not values and output.limits and case.references.source == "own":
        values = [np.array((output.limits[1] - output.limits[0]) / _RANGE_IN_USUAL_SIZES)]
    return bool(values) and usual_sqnr_db(values, floats, quantized, output.step) >= DEFAULT_SQNR_DB


def _damaged(case: Case, verdict: Verdict, kind: Kind, cause: str, changed: int = 0) -> Verdict:
    figures: dict[Figure, float] = {} if verdict.sqnr_db is None else {"sqnr_db": verdict.sqnr_db}
    figures |= {"elements": changed} if changed else {}
    if case.references.calibration == ():  # It was quantized elsewhere.
        fault = Fault("quantize", kind, f"{_FAR}: {cause}", hints=(_SAME,), figures=figures)
        return verdict.failing(fault)
    added = [
        added_by_quantization(verdict.sqnr_db),
        AddedError("quantized", "lowered", "not reached"),
    ]
    table = error_table([*added, AddedError("lowered", "device", "not run")])
    summary = f"quantization damages the model: {cause}"
    fault = Fault("quantize", kind, summary, tuple(table), figures=figures)
    return verdict.failing(
        fault.with_hints(_PASS_STATE if kind is Kind.FROZEN_STATE else _CALIBRATE)
    )


def _changed_answers(
    case: Case, columns: _Columns, numbers: Sequence[int], floor: float
) -> Iterator[tuple[str, int]]:
    """In words, and how many they are."""
    for position, (output, floats, quantized) in enumerate(columns):
        answers = compare_answers(floats, quantized)
        if answers is None or not answers.changed:
            continue
        cause = f"{answers.changed} of the {answers.total} elements of {output.name} change"
        scores = case.graphs.scores(position) if case.graphs else None
        if scores is None:
            yield from [(cause, answers.changed)] if answers.are_lost else ()
            continue
        for tensor in range(len(scores[0][0])):
            before, after = (column(samples, tensor, numbers) for samples in scores)
            if (ratio := damaged_scores(answers, before, after, floor)) is not None:
                scored = f"the scores that decide them have an SQNR of {ratio:z.1f} dB"
                yield f"{cause}, and {scored}, below min_sqnr_db={floor:g}", answers.changed


def _clipping(case: Case, columns: _Columns, clipped: Sequence[int], floor: float) -> Iterator[str]:
    start = f"{_named(case, clipped)} leave the ranges calibrated on `inputs`, and"
    remedy = "Pass calibration data like them."
    if (lowest := _lowest_sqnr(columns)) and lowest[0] < floor:
        yield f"{start} {lowest[1]} has an SQNR of only {lowest[0]:.1f} dB on them. {remedy}"
    elif changed := next(_changed_answers(case, columns, clipped, floor), None):
        yield f"{start} on them {changed[0]}. {remedy}"


def _drowned(case: Case, columns: _Columns, numbers: Sequence[int], floor: float) -> Iterator[str]:
    for output, floats, quantized in columns:
        if not (lost := drowned_samples(floats, quantized, floor)):
            continue
        are_quiet = quiet_samples(floats)
        if loud := [numbers[at] for at in lost if at not in are_quiet]:
            yield (
                f"{_named(case, loud)} lose much more than the others, as when a layer clips, and "
                f"their {output.name} has an SQNR below {floor:g} dB. Calibrate on data like them."
            )
        if quiet := [numbers[at] for at in lost if at in are_quiet]:
            yield (
                f"{_named(case, quiet)} are much quieter than the others, and quantization leaves "
                f"their {output.name} an SQNR below {floor:g} dB. Look for outliers in the "
                "calibration data, or scale each input to a like size."
            )


def _named(case: Case, numbers: Sequence[int]) -> str:
    shown, hidden = list(map(case.calls.number, numbers[:_NAMED])), len(numbers) - _NAMED
    return f"samples {shown}" + (f" and {hidden} more" if hidden > 0 else "")


def _collapses(columns: _Columns) -> Iterator[str]:
    for output, floats, quantized in columns:
        if lost := collapsed_slice(floats, quantized):
            step = f", and one step is {output.step:.3g}" if output.step else ""
            yield (
                f"quantization leaves nothing of {output.name}{lost.index}: its float values "
                f"reach only {lost.largest:.3g}{step}. Return it as an output of its own, or "
                "scale it like the rest."
            )


def _lowest_sqnr(columns: _Columns) -> tuple[float, str] | None:
    ratios = ((sqnr_db(floats, quantized), output.name) for output, floats, quantized in columns)
    return min(((ratio, name) for ratio, name in ratios if ratio is not None), default=None)


def _columns(case: Case, quantized: Samples, numbers: Sequence[int]) -> _Columns:
    return [
        (output, column(case.references.floats, at, numbers), column(quantized, at, numbers))
        for at, output in enumerate(case.outputs if numbers else ())
    ]
