"""Recognises elements that still hold the pattern that memory was filled with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import FirmwareError
from ...protocol.messages import POISON
from ...pte.explain import describe_instruction, origin_of, which_method
from ...pte.values import HostValue, Samples
from ..case import Case
from ..compare import Comparison
from ..finding import Finding
from ..verdict import DeviceRun, Verdict


def unwritten_elements(value: HostValue) -> int:
    """Always 0 for the narrow number types, in which the pattern is an ordinary value."""
    if not isinstance(value, np.ndarray) or (value.itemsize < 4 and value.dtype != bool):
        return 0
    elements = np.frombuffer(value.tobytes(), np.uint8).reshape(-1, value.itemsize)
    return int((elements == POISON).all(axis=1).sum())


def judge_unwritten(case: Case, verdict: Verdict, run: DeviceRun) -> Verdict:
    """Fails a result that was never written, even if no output shows it."""
    assert run.execution
    assert run.outputs is not None
    if run.execution.unwritten and not verdict.findings:
        method, index = run.execution.unwritten
        cause = f"the firmware on {run.where} never wrote a result"
        if not case.is_check:
            described = describe_instruction(case.program, method, index)
            raise FirmwareError(f"{cause}: " + "\n".join(described))
        origin = origin_of(case.program, method, index)
        finding = Finding(case.mismatch_stage, cause, index, origin=origin)
        return replace(verdict, findings=[finding], drift=None)
    if case.expected is None:
        require_written(case, run.outputs, run.where)
    return verdict


def require_written(case: Case, actual: Samples, where: object) -> None:
    for method, values in zip(case.sample_methods, actual, strict=True):
        for output, value in zip(case.outputs_of(method), values, strict=True):
            if count := unwritten_elements(value):
                name = f"{output.name}{which_method(case.program, method)}"
                raise FirmwareError(
                    f"the firmware on {where} never wrote {count} elements of {name}"
                )


def with_unwritten_marked(comparisons: Sequence[Comparison], actual: Samples) -> list[Comparison]:
    """An unwritten bool reads as True, so it fails even where it matches."""
    values = [value for sample in actual for value in sample]
    if len(values) != len(comparisons):
        return list(comparisons)
    return [
        replace(comparison, problem=f"the firmware never wrote {count} of its elements")
        if (not comparison.passed or np.asarray(value).dtype == bool)
        and (count := unwritten_elements(value))
        else comparison
        for comparison, value in zip(comparisons, values, strict=True)
    ]
