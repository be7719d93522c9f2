"""What `keep_float` costs on the chip, and how a model with `feedback` fares over time."""

import math

import numpy as np

from ..pte.explain import origin_of
from ..pte.values import Sample
from ..verify.compare import column, sqnr_db
from ..verify.verdict import Verdict


def kept_float_instructions(verdict: Verdict) -> dict[str, int]:
    """By module, with the conversions to float and back. Empty on the host."""
    case, chip = verdict.case, verdict.on_chip
    if not (case and chip and case.program.compiled):
        return {}
    method, found = case.method, dict.fromkeys(case.program.compiled.kept_float, 0)

    def owner(at: int) -> str | None:
        origin = origin_of(case.program, method, at)
        return next((name for name in found if origin and origin.is_within([name])), None)

    def tensors(at: int) -> set[int]:
        return {method.views.get(one, one) for one in method.flatten(method.instructions[at].args)}

    owners = {
        at: owner(at) for one in verdict.float_ops if (at := one.site.instruction) is not None
    }
    for at, cost in enumerate(chip.by_instruction[method.name]):
        name = owners.get(at)
        if "quantize_per_" in (instruction := method.instructions[at]).name:
            side = instruction.args[-1 if "dequantize" in instruction.name else 0]
            near = (owners[one] for one in owners if method.views.get(side, side) in tensors(one))
            name = next((one for one in near if one is not None), None)
        if name is not None:
            found[name] += cost
    return found


def sqnr_by_call(verdict: Verdict) -> list[float]:
    """Of the worst output, against the float model. Each call's noise is held against the signal
    of the whole stream, so that a quiet moment does not look like an error.
    """
    case, run = verdict.case, verdict.on_target
    if not (case and case.calls.feedback and (floats := case.references.floats)):
        return []
    outputs, every = (run and run.outputs) or case.references.expected or (), range(len(floats))
    lowest = [math.inf] * len(floats)
    for at in range(len(case.outputs)):
        wanted, got = column(floats, at), column(outputs, at, every)
        if sqnr_db(wanted, got) is None or not (signal := _power(wanted)):
            continue
        for call in every:
            if noise := _power([got[call] - wanted[call]]):  # type: ignore[operator]
                lowest[call] = min(lowest[call], 10 * math.log10(signal / noise))
    return lowest


def _power(values: Sample) -> float:
    finite = (np.nan_to_num(np.asarray(one, float), posinf=0, neginf=0) for one in values)
    return float(np.mean([np.square(one).mean() for one in finite]))
