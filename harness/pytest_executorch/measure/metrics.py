"""The figures of one check or run."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ..on_chip.figures import FIGURES, OnChip
from ..pte.ethos_u import BACKEND
from ..pte.method import is_primitive
from ..pte.storage import storage_of
from ..verify.case import Case
from ..verify.verdict import Verdict
from .table import Metrics


def measure(verdict: Verdict) -> Metrics:
    case, run = verdict.case, verdict.on_target
    if case is None:
        return Metrics()
    planned_bytes = case.load.planned_bytes
    compared = [comparison for comparison in verdict.comparisons if not comparison.problem]
    used = max((comparison.tolerance_used for comparison in compared), default=None)
    metrics = Metrics(
        error_steps=_finite(max((c.error for c in compared if c.output.step), default=None)),
        error_abs=_finite(max((c.error for c in compared if not c.output.step), default=None)),
        tolerance_used=None if verdict.drift and not verdict.has_wrong_outputs else _finite(used),
        sqnr_db=_finite(verdict.sqnr_db),
        float_ops=len(verdict.float_ops) if case.is_quantized else None,
        pte_bytes=case.program.file_bytes,
        unread_bytes=storage_of(case.program).unread_bytes,
        planned_bytes=planned_bytes,
    )
    metrics = _with_npu_figures(_with_reference_figures(metrics, case), case)
    if chip := verdict.on_chip:
        metrics = _with_chip_figures(metrics, chip)
    # The host's image and pointers say nothing about a Cortex-M's.
    if not (run and run.job and run.execution) or run.where.launcher == "native":
        return metrics
    execution, usage, image = run.execution, run.execution.usage, run.job.image
    metrics = replace(
        metrics,
        flash_bytes=image.code_bytes(case.load),
        ram_bytes=image.ram_bytes,
        peak_bytes=planned_bytes + usage.work_bytes + usage.scratch_bytes,
        stack_bytes=usage.stack_bytes or None,  # An application need not lend its stack.
        npu_cycles=usage.npu_cycles or None,
    )
    if execution.cost is None:
        return metrics
    costs = Counter[str]()
    for method in case.load.methods:
        for one, cost in zip(
            method.instructions, execution.cost.by_instruction[method.name], strict=True
        ):
            costs[one.name] += cost
    return replace(
        metrics,
        cost=costs.total(),
        cost_unit=execution.cost.unit,
        cost_source=execution.cost.source,
        cost_by_operator=dict(sorted(costs.items())),
    )


def _with_chip_figures(metrics: Metrics, chip: OnChip) -> Metrics:
    return replace(
        metrics,
        **{f"on_chip_{name}": getattr(chip, name) for name in FIGURES},
        on_chip_estimated=tuple(f"on_chip_{name}" for name in FIGURES if name in chip.estimated),
        on_chip_unmodelled=tuple(chip.unmodelled),
        on_chip_tables=chip.tables,
    )


def _with_reference_figures(metrics: Metrics, case: Case) -> Metrics:
    references = case.references.floats or case.references.expected or ()
    values = [one for sample in references for one in sample if isinstance(one, np.ndarray)]
    if not (count := sum(one.size for one in values)):
        return metrics
    power = sum(float(np.square(abs(one[np.isfinite(one)]).astype(float)).sum()) for one in values)
    return replace(
        metrics, reference_rms=_finite(math.sqrt(power / count)), compared_elements=count
    )


def _with_npu_figures(metrics: Metrics, case: Case) -> Metrics:
    calls = case.operator_calls
    if BACKEND not in calls:
        return metrics
    kernels = (count for name, count in calls.items() if "::" in name and not is_primitive(name))
    metrics = replace(metrics, cpu_ops=sum(kernels))
    if not (vela := case.program.compiled and case.program.compiled.vela_estimates):
        return metrics
    return replace(
        metrics,
        vela_npu_ops=vela.operators,
        vela_sram_bytes=vela.sram_bytes,
        vela_dram_bytes=vela.dram_bytes,
        vela_flash_bytes=vela.flash_bytes,
        vela_cycles=vela.cycles,
    )


def _finite(figure: float | None) -> float | None:
    """JSON has no infinity."""
    return float(f"{figure:.6g}") if figure is not None and math.isfinite(figure) else None
