"""The quantize stage: how much of the float model quantization leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...pte.outputs import Output
from ...pte.values import Sample, Samples
from ..case import Case
from ..compare import sqnr_db
from ..finding import Finding
from ..verdict import DeviceRun, Hop, Verdict
from .damage import collapsed_slice, compare_answers, damaged_scores
from .weak_data import is_clipped

_NAMED = 8
_CALIBRATE = "Calibrate on data like the inputs, and look for outliers in it."
_FAR = "the quantized outputs are far from the float reference"
_SAME = "Was it made from this very model, and calibrated on data like the inputs?"
_PASS_STATE = (
    "convert_pt2e takes a buffer that feeds an int8 operator for a constant. Make the state an "
    'input and an output of the model, or use flow="portable".'
)


def judge_quantization(case: Case, verdict: Verdict) -> Verdict:
    if case.faulty_pass:
        return replace(verdict, findings=case.faulty_pass)
    if case.expected is None:
        return verdict
    every, floor = range(len(case.float_outputs)), case.min_sqnr_db
    clipped = [number for number in every[1:] if is_clipped(case, number)]
    numbers = sorted({*every} - {*clipped})
    lowest = _lowest_sqnr(case, numbers)
    verdict = replace(verdict, sqnr_db=lowest[0] if lowest else None)
    if floor is None:
        return verdict
    verdict = replace(verdict, warnings=[*verdict.warnings, *_clipping(case, clipped, floor)])
    for cause, hint in _damage(case, numbers, lowest, floor):
        if case.calibration == ():  # It was quantized elsewhere.
            findings = [Finding("quantize", f"{_FAR}: {cause}"), Finding("quantize", hint=_SAME)]
            return replace(verdict, findings=findings)
        return replace(
            verdict,
            findings=[
                Finding("quantize", f"quantization damages the model: {cause}"),
                Finding("quantize", hint=hint),
            ],
            hops=[Hop("quantized", "lowered", "not reached"), Hop("lowered", "device", "not run")],
        )
    return replace(verdict, warnings=[*verdict.warnings, *_collapses(case, numbers)])


def judge_by_sqnr_alone(case: Case, verdict: Verdict, run: DeviceRun) -> Verdict:
    """With no quantized reference, the device's outputs stand in for it."""
    judged = judge_quantization(replace(case, expected=run.outputs), replace(verdict, warnings=()))
    if not judged.findings and verdict.on_target:
        return verdict
    if not judged.findings:
        return replace(judged, warnings=[*verdict.warnings, *judged.warnings])
    hint = "Python cannot run the program here, so either quantization or a kernel is the cause."
    finding = Finding("device", f"on {run.where}, {judged.findings[0].cause}", hint=hint)
    return replace(verdict, sqnr_db=judged.sqnr_db, findings=[finding])


def _damage(
    case: Case, numbers: Sequence[int], lowest: tuple[float, str] | None, floor: float
) -> Iterator[tuple[str, str]]:
    """Each cause and its remedy."""
    if case.frozen_state:
        names = " and ".join(f"'{name}'" for name in case.frozen_state)
        yield f"what one call writes to the buffer {names}, the next no longer reads", _PASS_STATE
    if lowest and lowest[0] < floor:
        ratio, name = lowest
        yield f"{name} has an SQNR of {ratio:.1f} dB, below min_sqnr_db={floor:g}", _CALIBRATE
    yield from ((cause, _CALIBRATE) for cause in _changed_answers(case, numbers, floor))


def _changed_answers(case: Case, numbers: Sequence[int], floor: float) -> Iterator[str]:
    for position, (output, floats, quantized) in enumerate(_columns(case, numbers)):
        answers = compare_answers(floats, quantized)
        if answers is None or not answers.changed:
            continue
        cause = f"{answers.changed} of the {answers.total} elements of {output.name} change"
        scores = case.scores(position) if case.scores else None
        if scores is None:
            yield from [cause] if answers.are_lost else ()
            continue
        for tensor in range(len(scores[0][0])):
            before, after = (_column(samples, tensor, numbers) for samples in scores)
            if (ratio := damaged_scores(answers, before, after, floor)) is not None:
                yield (
                    f"{cause}, and the scores that decide them have an SQNR of {ratio:z.1f} dB, "
                    f"below min_sqnr_db={floor:g}"
                )


def _clipping(case: Case, clipped: Sequence[int], floor: float) -> Iterator[str]:
    shown, hidden = list(map(case.number, clipped[:_NAMED])), len(clipped) - _NAMED
    more = f" and {hidden} more" if hidden > 0 else ""
    start = f"samples {shown}{more} leave the ranges calibrated on `inputs`, and"
    remedy = "Pass calibration data like them."
    if (lowest := _lowest_sqnr(case, clipped)) and lowest[0] < floor:
        yield f"{start} {lowest[1]} has an SQNR of only {lowest[0]:.1f} dB on them. {remedy}"
    elif cause := next(_changed_answers(case, clipped, floor), None):
        yield f"{start} on them {cause}. {remedy}"


def _collapses(case: Case, numbers: Sequence[int]) -> Iterator[str]:
    for output, floats, quantized in _columns(case, numbers):
        if lost := collapsed_slice(floats, quantized):
            step = f", and one step is {output.step:.3g}" if output.step else ""
            yield (
                f"quantization leaves nothing of {output.name}{lost.index}: its float values "
                f"reach only {lost.largest:.3g}{step}. Return it as an output of its own, or "
                "scale it like the rest."
            )


def _lowest_sqnr(case: Case, numbers: Sequence[int]) -> tuple[float, str] | None:
    ratios = [
        (ratio, output.name)
        for output, floats, quantized in _columns(case, numbers)
        if (ratio := sqnr_db(floats, quantized)) is not None
    ]
    return min(ratios, default=None)


def _columns(case: Case, numbers: Sequence[int]) -> Iterator[tuple[Output, Sample, Sample]]:
    """Each output, with its values in these samples from the float and the quantized model."""
    for position, output in enumerate(case.outputs if numbers else ()):
        floats = _column(case.float_outputs, position, numbers)
        yield output, floats, _column(case.expected or (), position, numbers)


def _column(samples: Samples, position: int, numbers: Sequence[int]) -> Sample:
    return [samples[number][position] for number in numbers]
