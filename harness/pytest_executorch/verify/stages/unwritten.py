"""Recognises elements that still hold the pattern that memory was filled with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import FirmwareError
from ...fault import Kind
from ...pte.explain import site_of, which_method
from ...pte.values import Samples
from ..case import Case
from ..compare import Comparison, unwritten_elements
from ..verdict import DeviceRun, Verdict
from ..wording import blame


def judge_unwritten(case: Case, verdict: Verdict, run: DeviceRun) -> Verdict:
    """Fails a result that was never written, even if no output shows it."""
    assert run.execution
    assert run.outputs is not None
    lead = f"the firmware on {run.where} never wrote"
    if run.execution.unwritten and not verdict.faults:
        site = site_of(case.program, *run.execution.unwritten)
        fault = blame(case.program, Kind.UNWRITTEN, f"{lead} a result", site)
        if not case.is_check:
            raise FirmwareError(replace(fault, stage="firmware"))
        return replace(verdict, faults=[fault], drift=None)
    if case.references.expected is None:
        for method, values in zip(case.sample_methods, run.outputs, strict=True):
            for output, value in zip(case.outputs_of(method), values, strict=True):
                if count := unwritten_elements(value):
                    name = f"{output.name}{which_method(case.program, method)}"
                    raise FirmwareError(f"{lead} {count} elements of {name}", Kind.UNWRITTEN)
    return verdict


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
