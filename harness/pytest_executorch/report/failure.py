"""The text of a failure."""

import math
from collections.abc import Sequence

from ..verify.compare import Comparison
from ..verify.options import Tolerance

_SHOWN_OUTPUTS = 2


def describe_mismatches(comparisons: Sequence[Comparison], tolerance: Tolerance) -> list[str]:
    failed = [comparison for comparison in comparisons if not comparison.passed]
    has_samples = any(comparison.sample for comparison in comparisons)
    lines = []
    for comparison in failed[:_SHOWN_OUTPUTS]:
        name = comparison.output.name + (f" of sample {comparison.sample}" if has_samples else "")
        lines += describe_mismatch(name, comparison, tolerance)
    if len(failed) > _SHOWN_OUTPUTS:
        lines.append(f"{len(failed) - _SHOWN_OUTPUTS} more outputs or samples are off as well.")
    return lines


def describe_mismatch(name: str, comparison: Comparison, tolerance: Tolerance) -> list[str]:
    if comparison.problem:
        return [f"{name}: {comparison.problem}"]
    step = comparison.output.step
    if not isinstance(comparison.worst[0].expected, float):
        limit = "an exact match is needed"
    elif step:
        limit = f"qtol={tolerance.qtol:g}, one step is {step:.4g}"
    else:
        limit = f"atol={tolerance.atol:g}, rtol={tolerance.rtol:g}"
    return [
        f"{name}: {comparison.off} of {math.prod(comparison.shape)} elements are off, "
        f"by up to {amount(comparison.error, step)} ({limit})",
        *(
            f"  at {list(element.index)}: expected {element.expected:.6g}, "
            f"got {element.actual:.6g} ({amount(element.error, step)})"
            for element in comparison.worst
        ),
    ]


def amount(error: float, step: float | None) -> str:
    return f"{error:.4g}" + ("" if not step else " step" if error == 1 else " steps")


def largest_error(comparisons: Sequence[Comparison]) -> str:
    worst = max(comparisons, key=lambda one: (not one.passed, one.tolerance_used), default=None)
    if worst is None or worst.problem:
        return "not comparable"
    return amount(worst.error, worst.output.step)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return [
        "  "
        + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]
