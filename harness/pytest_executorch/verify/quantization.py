"""The quantize stage: how much of the float model's signal quantization leaves."""

from collections.abc import Sequence
from dataclasses import replace

from .case import Case
from .compare import sqnr_db
from .finding import Finding
from .verdict import Hop, Verdict
from .weak_data import is_clipped


def judge_quantization(case: Case, verdict: Verdict) -> Verdict:
    numbers = range(len(case.float_outputs))
    clipped = [number for number in numbers[1:] if is_clipped(case, number)]
    lowest = _lowest_sqnr(case, sorted({*numbers} - {*clipped}))
    if lowest is None:
        return verdict
    (ratio, name), floor = lowest, case.min_sqnr_db
    verdict = replace(verdict, sqnr_db=ratio)
    if floor is not None and (unjudged := _lowest_sqnr(case, clipped)) and unjudged[0] < floor:
        warning = (
            f"samples {clipped} leave the ranges calibrated on `inputs`, and {unjudged[1]} has "
            f"an SQNR of only {unjudged[0]:.1f} dB on them. Pass calibration data like them."
        )
        verdict = replace(verdict, warnings=[*verdict.warnings, warning])
    if floor is None or ratio >= floor:
        return verdict
    cause = (
        f"quantization damages the model: {name} has an SQNR of {ratio:.1f} dB, "
        f"below min_sqnr_db={floor:g}"
    )
    hint = "Calibrate on data like the inputs, and look for outliers in it."
    return replace(
        verdict,
        findings=[Finding("quantize", cause), Finding("quantize", hint=hint)],
        hops=[Hop("quantized", "lowered", "not reached"), Hop("lowered", "device", "not run")],
    )


def _lowest_sqnr(case: Case, numbers: Sequence[int]) -> tuple[float, str] | None:
    ratios = []
    for position, output in enumerate(case.outputs if numbers else ()):
        floats, quantized = (
            [samples[number][position] for number in numbers]
            for samples in (case.float_outputs, case.expected or ())
        )
        if (ratio := sqnr_db(floats, quantized)) is not None:
            ratios.append((ratio, output.name))
    return min(ratios, default=None)
