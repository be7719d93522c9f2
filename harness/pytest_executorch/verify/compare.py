"""Compares outputs, each in its own quantization steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from ..pte.values import Leaf, Samples, dtype_name
from .options import Tolerance

_WORST_SHOWN = 4
_MAP_ROWS, _MAP_COLUMNS = 32, 64


@dataclass(frozen=True)
class Output:
    name: str
    step: float | None  # None for an output that is not quantized.


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    expected: float
    actual: float
    error: float


@dataclass(frozen=True)
class Comparison:
    """One output of one sample."""

    output: Output
    sample: int
    shape: tuple[int, ...] = ()
    problem: str | None = None  # Why the elements could not be compared at all.
    off: int = 0  # Elements outside the tolerance.
    error: float = 0  # The largest; in steps if the output has a step.
    tolerance_used: float = 0  # The largest error, as a share of what is allowed.
    worst: list[Element] = field(default_factory=list)
    # For a failure: the share of the tolerance used, as a small grid. Rows are leading dimensions.
    error_map: list[list[float]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.problem is None and self.off == 0


def compare_samples(
    outputs: Sequence[Output], expected: Samples, actual: Samples, tolerance: Tolerance
) -> list[Comparison]:
    comparisons = []
    for number, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if not len(wanted) == len(got) == len(outputs):
            problem = f"there are {len(got)} values where {len(wanted)} are expected"
            comparisons.append(Comparison(Output("outputs", None), number, problem=problem))
            continue
        for output, one_wanted, one_got in zip(outputs, wanted, got, strict=True):
            comparisons.append(compare(output, number, one_wanted, one_got, tolerance))
    return comparisons


def compare(
    output: Output, sample: int, expected: Leaf, actual: Leaf, tolerance: Tolerance
) -> Comparison:
    if isinstance(expected, float) and isinstance(actual, float):
        expected, actual = (
            torch.tensor(value, dtype=torch.float64) for value in (expected, actual)
        )
    if not isinstance(expected, torch.Tensor) or not isinstance(actual, torch.Tensor):
        is_same = type(expected) is type(actual) and expected == actual
        problem = None if is_same else f"it is {actual!r:.60}, not {expected!r:.60}"
        return Comparison(output, sample, problem=problem)
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        got, wanted = (f"{dtype_name(t)}{list(t.shape)}" for t in (actual, expected))
        return Comparison(output, sample, problem=f"it is {got}, not {wanted}")
    if expected.numel() == 0:
        return Comparison(output, sample, tuple(expected.shape))

    error, used, is_off = _errors(expected, actual, output.step, tolerance)
    off = int(is_off.sum())
    ranked = torch.where(is_off, error, -1).flatten()
    worst = ranked.topk(min(off, _WORST_SHOWN)).indices.tolist() if off else []
    return Comparison(
        output,
        sample,
        tuple(expected.shape),
        off=off,
        error=float(error.max()),
        tolerance_used=float(used.max()),
        worst=[
            Element(index, expected[index].item(), actual[index].item(), float(error[index]))
            for index in (_unravel(flat, expected.shape) for flat in worst)
        ],
        error_map=_error_map(used) if off else [],
    )


def _errors(
    expected: torch.Tensor, actual: torch.Tensor, step: float | None, tolerance: Tolerance
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For each element: its error, the share of the tolerance used, and whether it is off."""
    if not (expected.is_floating_point() or expected.is_complex()):
        is_off = expected != actual  # In their own type: a double cannot hold every int64.
        error = torch.maximum((actual.double() - expected.double()).abs(), is_off.double())
        return error, torch.where(is_off, math.inf, 0.0), is_off

    wide = torch.complex128 if expected.is_complex() else torch.float64
    wanted, got = expected.to(wide), actual.to(wide)
    is_same = (wanted == got) | (wanted.isnan() & got.isnan())
    error = torch.where(is_same, 0, (got - wanted).abs().nan_to_num(math.inf, math.inf))
    magnitude = wanted.abs().nan_to_num(0, 0)
    if step:
        # Two dequantized values lie a whole number of steps apart, but for their own rounding.
        rounding = (2 * torch.finfo(expected.dtype).eps * (magnitude / step + 1)).clamp(max=0.25)
        error = error / step
        error = torch.where((error - error.round()).abs() <= rounding, error.round(), error)
        allowed = torch.full_like(error, tolerance.qtol)
    else:
        allowed = tolerance.atol + tolerance.rtol * magnitude
    return error, torch.where(error == 0, 0, error / allowed), error > allowed


def _unravel(flat: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(flat // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))


def _error_map(used: torch.Tensor) -> list[list[float]]:
    grid = used.reshape(-1, used.shape[-1] if used.dim() else 1).clamp(max=1e6)
    size = [min(grid.shape[0], _MAP_ROWS), min(grid.shape[1], _MAP_COLUMNS)]
    pooled = torch.nn.functional.adaptive_max_pool2d(grid[None].double(), size)[0]
    rows: list[list[float]] = pooled.round(decimals=2).tolist()
    return rows


def sqnr_db(expected: Sequence[Leaf], actual: Sequence[Leaf]) -> float | None:
    """Over all samples of one output. None if it is not a float tensor."""
    signal = noise = 0.0
    for wanted, got in zip(expected, actual, strict=True):
        if not isinstance(wanted, torch.Tensor) or not wanted.is_floating_point():
            return None
        if not isinstance(got, torch.Tensor) or got.shape != wanted.shape:
            return -math.inf
        finite = wanted.isfinite()
        signal += float(wanted[finite].double().square().sum())
        noise += float((got[finite].double() - wanted[finite].double()).square().sum())
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal and math.isfinite(noise) else -math.inf
