"""Holds a ready program against a reference, with the program's own rounding for a yardstick."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from ...fault import Fault, Kind, Site
from ...pte.outputs import Output
from ...pte.values import HostValue, Samples, is_float
from ..case import Case
from ..compare import HALF_A_STEP, Tolerance, compare_samples
from ..criteria import DEFAULT_SQNR_DB
from ..oracle import Shake, Unclipped, Variant
from ..verdict import Verdict
from ..yardstick import Excess, Yardstick, ordinary_samples, samples_to_measure

# A shaken run moves each code by a whole one, and a rounding has this standard deviation.
_ROUNDING = 1 / math.sqrt(12)
_SAME = (
    "Was it made from this very model? If it differs on purpose, as after quantization-aware "
    "training, give min_sqnr_db. That then decides alone."
)
_ONLY_THE_FLOOR = (
    "the program does not run with other rounding, so only min_sqnr_db held it to the float "
    "reference. Give its converted model as reference=, or a min_sqnr_db that suits it."
)


class _CannotShake(Exception):
    """A shaken code may become an index that is out of range."""


def judge_against_float(case: Case, verdict: Verdict) -> Verdict:
    references = case.references
    if references.source != "own" or case.min_sqnr_db != DEFAULT_SQNR_DB:
        return verdict
    own = list(islice(references.expected or (), len(references.floats)))
    reachable = [
        list(map(_within_range, case.outputs, floats, values))
        for floats, values in zip(references.floats, own, strict=True)
    ]
    try:
        excess = _excess(case, own, reachable, is_float_reference=True)
    except _CannotShake:
        return verdict.warning(_ONLY_THE_FLOOR)
    if not excess:
        return verdict
    name = excess.output.name
    fault = Fault(
        *("quantize", Kind.BEYOND_ROUNDING),
        f"{name} is further from the float reference than the program's rounding explains",
        (f"  {excess.description}",),
        (_SAME,),
        (Site(output=name),),
        figures={"error_steps" if excess.output.step else "error_abs": excess.distance},
    )
    return verdict.failing(fault)


def excess_over_golden(case: Case) -> Excess | None:
    """They come from the same weights, so only the layers' results may have rounded otherwise."""
    assert case.oracle
    own = case.oracle.own_outputs(case.program, case.method, case.samples)
    if isinstance(own, str):
        return Excess(case.outputs[0], f"no other rounding could be tried, since {own}", math.inf)
    try:
        return _excess(case, [*map(case.real, own)], case.references.expected or (), False)
    except _CannotShake:
        return Excess(case.outputs[0], "no other rounding could be tried", math.inf)


def _excess(case: Case, own: Samples, wanted: Samples, is_float_reference: bool) -> Excess | None:
    found = compare_samples(case.outputs, wanted, own, Tolerance(HALF_A_STEP))
    if not (failed := [one for one in found if not one.passed]):
        return None
    if unlike := next((one for one in failed if one.problem), None):
        return Excess(unlike.output, unlike.problem or "", math.inf)
    groups = [samples_to_measure(case, failed)]
    # The furthest off may only clip, and the allowance for that would hide a fault in the rest.
    if is_float_reference and not case.method.state and len(own) > 1:
        groups.append(ordinary_samples(found))
    excesses = (_excess_in(case, numbers, own, wanted, is_float_reference) for numbers in groups)
    return next(filter(None, excesses), None)


def _excess_in(
    case: Case, numbers: list[int], own: Samples, wanted: Samples, is_float_reference: bool
) -> Excess | None:
    samples, own, wanted = ([side[n] for n in numbers] for side in (case.samples, own, wanted))

    @cache
    def run(variant: Variant) -> Samples:
        assert case.oracle
        outputs = case.oracle.modelled_outputs(case.program, case.method, samples, variant)
        if outputs is None:
            raise _CannotShake
        return [*map(case.real, outputs)]

    def shaken(shake: Shake, seed: int) -> Samples:
        return run(replace(shake, seed=seed))

    # Two quantized forms differ in a few codes, but each of those by a whole one.
    peak = 1 if is_float_reference else 2
    for position, output in enumerate(case.outputs):
        is_amount = is_float(np.asarray(own[0][position]))
        shake = Shake(0, is_float_reference, is_amount, is_output_clipped=bool(output.limits))
        yardstick = Yardstick(case, numbers, own, partial(shaken, shake), _ROUNDING, peak=peak)
        excess = yardstick.excess(position, wanted)
        # The rivals allow for a little clipping. A lot is taken out of the reference.
        if excess and is_float_reference:
            with suppress(_CannotShake):
                sides = zip(wanted, own, run(Unclipped()), strict=True)
                clipped = [[*map(_as_if_clipped, case.outputs, *one)] for one in sides]
                excess = yardstick.excess(position, clipped) and excess
        if excess:
            return excess
    return None


def _as_if_clipped(
    output: Output, wanted: HostValue, own: HostValue, unclipped: HostValue
) -> HostValue:
    values = [np.asarray(one) for one in (wanted, own, _within_range(output, unclipped, own))]
    if not isinstance(own, np.ndarray) or len({one.shape for one in values}) > 1:
        return wanted
    if not is_float(own):
        return np.where(values[0] == values[2], own, values[0])
    return np.asarray(values[0] - np.nan_to_num(values[2] - own, posinf=0, neginf=0))


def _within_range(output: Output, value: HostValue, own: HostValue) -> HostValue:
    """What lies outside an output's range is the business of the SQNR."""
    if not (isinstance(value, np.ndarray) and isinstance(own, np.ndarray)):
        return value
    if not is_float(value) or not is_float(own) or value.shape != own.shape:
        return value.astype(own.dtype) if value.dtype.kind == own.dtype.kind else value
    finite = np.where(np.isfinite(value), value.astype(own.dtype), own)
    return finite.clip(*output.limits).astype(own.dtype) if output.limits else finite
