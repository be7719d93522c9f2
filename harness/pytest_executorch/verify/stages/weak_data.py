"""Finds data on which a check proves little."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...pte.edges import input_grids
from ...pte.outputs import Output
from ...pte.values import HostValue, Sample, is_float
from ..case import Case
from ..compare import Tolerance

# Beyond the calibrated range by more than its own width.
_FAR_OUTSIDE = 1.0
_ENOUGH_ELEMENTS = 4


def weak_data(case: Case) -> list[str]:
    references = case.references.expected or case.references.floats
    by_output = zip(case.outputs, zip(*references, strict=True), strict=False)
    vacuous = [
        f"the reference for {output.name} is {state}, so the check is vacuous"
        for output, values in by_output
        if not output.is_input and (state := _vacuity(output, values, case.criteria.tolerance))
    ]
    is_calibrated_here = case.is_quantized and case.references.calibration != ()
    return [*vacuous, *(_outside_calibration(case) if is_calibrated_here else ())]


def clipped_inputs(case: Case) -> Iterator[str]:
    """For a program that was calibrated elsewhere, whose ranges only its scales tell."""
    if case.references.calibration != () or case.calls.noun == "call":
        return
    for position, grid in input_grids(case.program, case.method).items():
        values = (one[position] for one in case.calls.given or case.samples)
        span = value_range(one for one in values if is_float(np.asarray(one)))
        if _is_far_outside(span, grid.limits):
            yield (
                f"input {position} spans {span[0]:.3g} to {span[1]:.3g}, far outside the "
                f"program's range of {grid.limits[0]:.3g} to {grid.limits[1]:.3g}, so it is "
                "clipped. Scale it as the calibration data was."
            )


def _is_far_outside(span: tuple[float, float], seen: tuple[float, float]) -> bool:
    return max(seen[0] - span[0], span[1] - seen[1]) > _FAR_OUTSIDE * (seen[1] - seen[0])


def value_range(values: Iterable[HostValue]) -> tuple[float, float]:
    """Of the finite elements."""
    bounds = [
        (float(finite.min()), float(finite.max()))
        for value in values
        if isinstance(value, np.ndarray) and (finite := value[np.isfinite(value)].real).size
    ]
    return (min(low for low, _ in bounds), max(high for _, high in bounds)) if bounds else (0, 0)


def is_clipped(case: Case, number: int) -> bool:
    """Whether a sample leaves the ranges of the one example that served for calibration."""
    if case.references.calibration is not None:
        return False
    samples = case.calls.given or case.samples
    bounds: list[tuple[float, float] | None] = [value_range([one]) for one in samples[0]]
    for output in case.outputs:
        step = output.step or 0
        bounds.append(output.limits and (output.limits[0] - step, output.limits[1] + step))
    spans = [value_range([one]) for one in (*samples[number], *case.references.floats[number])]
    return any(
        bound is not None and (low < min(bound[0], 0) or high > max(bound[1], 0))
        for (low, high), bound in zip(spans, bounds, strict=True)
    )


def _outside_calibration(case: Case) -> Iterator[str]:
    samples = case.calls.given or case.samples
    example, own = samples[0], range(len(case.references.floats))
    for position, value in enumerate(example):
        if not isinstance(value, np.ndarray) or not is_float(value):
            continue
        low, high = value_range(samples[number][position] for number in own)
        seen_low, seen_high = value_range(
            one[position] for one in case.references.calibration or [example]
        )
        seen_low, seen_high = min(seen_low, 0), max(seen_high, 0)  # A quantized range holds zero.
        if _is_far_outside((low, high), (seen_low, seen_high)):
            yield (
                f"input {position} spans {low:.3g} to {high:.3g}, far outside the calibration "
                f"range of {seen_low:.3g} to {seen_high:.3g}, so it is clipped. "
                "Pass calibration data like it."
            )


def _vacuity(output: Output, by_sample: Sample, tolerance: Tolerance) -> str | None:
    arrays = [value.ravel() for value in by_sample if isinstance(value, np.ndarray)]
    values = np.concatenate(arrays) if arrays else np.empty(0)
    is_enough = values.size >= _ENOUGH_ELEMENTS
    if is_enough and ((values == values[0]).all() or np.isnan(values).all()):
        return f"constant ({values[0].item():.6g})"
    if is_enough and output.limits and output.step:
        return "fully saturated" if output.is_at_an_end(values).all() else None
    if output.step or not is_float(values) or not values.any():
        return None
    low, high = value_range([values])
    if 0 < (largest := max(-low, high)) <= tolerance.absolute:
        return f"at most {largest:.3g}, where zeros would pass atol={tolerance.absolute:g}"
    if is_enough and 0 < (high - low) / 2 <= tolerance.allowed_at(min(abs(low), abs(high))):
        return (
            f"between {low:.6g} and {high:.6g}, where a constant would pass "
            f"atol={tolerance.absolute:g}, rtol={tolerance.relative:g}"
        )
    return None
