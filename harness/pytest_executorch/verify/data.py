"""Varies a check's inputs, and warns of data that proves little."""

from collections.abc import Sequence

import torch

from ..pte.compiled import Quantization
from ..pte.values import Leaf, Samples
from .compare import Output

# Beyond the calibrated range by more than its own width.
_FAR_OUTSIDE = 1.0
_ENOUGH_ELEMENTS = 4


def perturbations(example: Sequence[Leaf], count: int, seed: int) -> list[list[Leaf]]:
    """The first negates the float inputs, and the rest are drawn from each one's own range.

    Integer and bool tensors are only shuffled, since any other value may be an invalid index.
    """
    generator = torch.Generator().manual_seed(seed)
    return [[_vary(leaf, turn, generator) for leaf in example] for turn in range(count)]


def _vary(leaf: Leaf, turn: int, generator: torch.Generator) -> Leaf:
    if not isinstance(leaf, torch.Tensor) or leaf.numel() == 0:
        return leaf
    varied = torch.empty_like(leaf)
    if not leaf.is_floating_point():
        order = torch.randperm(leaf.numel(), generator=generator)
        return varied.copy_(leaf.flatten()[order].view(leaf.shape))
    low, high = _range([leaf])
    if turn == 0 and low < 0 < high:
        return varied.copy_(-leaf)
    if turn == 0 and low < high:  # Data of one sign may have to keep it, so it is mirrored.
        return varied.copy_(low + high - leaf)
    if low == high:
        low, high = sorted((low / 2, low)) if low else (0, 1)
    drawn = low + (high - low) * torch.rand(leaf.shape, generator=generator, dtype=torch.float64)
    return varied.copy_(torch.where(leaf.isfinite(), drawn, leaf))


def _range(leaves: Sequence[Leaf]) -> tuple[float, float]:
    finite = [
        values
        for leaf in leaves
        if isinstance(leaf, torch.Tensor) and (values := leaf[leaf.isfinite()]).numel()
    ]
    if not finite:
        return 0, 0
    return min(float(values.min()) for values in finite), max(float(v.max()) for v in finite)


def exceeds(
    inputs: Sequence[Leaf],
    example: Sequence[Leaf],
    outputs: Sequence[Leaf],
    quantization: Sequence[Quantization | None],
) -> bool:
    """Whether an input leaves the example's range, or a float output its quantized range."""
    bounds: list[tuple[float, float] | None] = [_range([leaf]) for leaf in example]
    bounds += [(q.lowest - q.step, q.highest + q.step) if q else None for q in quantization]
    spans = [_range([leaf]) for leaf in (*inputs, *outputs)]
    return any(
        bound is not None and (low < min(bound[0], 0) or high > max(bound[1], 0))
        for (low, high), bound in zip(spans, bounds, strict=True)
    )


def outside_calibration(samples: Samples, calibration: Samples) -> list[str]:
    warnings = []
    for position, leaves in enumerate(zip(*samples, strict=True)):
        if not isinstance(leaves[0], torch.Tensor) or not leaves[0].is_floating_point():
            continue
        low, high = _range(leaves)
        seen_low, seen_high = _range([sample[position] for sample in calibration])
        seen_low, seen_high = min(seen_low, 0), max(seen_high, 0)  # A quantized range holds zero.
        if max(seen_low - low, high - seen_high) > _FAR_OUTSIDE * (seen_high - seen_low):
            warnings.append(
                f"input {position} spans {low:.3g} to {high:.3g}, far outside the calibration "
                f"range of {seen_low:.3g} to {seen_high:.3g}, so it is clipped. "
                "Pass calibration data like it."
            )
    return warnings


def vacuous_outputs(
    outputs: Sequence[Output], quantization: Sequence[Quantization | None], expected: Samples
) -> list[str]:
    warnings = []
    for output, limits, leaves in zip(
        outputs, quantization, zip(*expected, strict=True), strict=False
    ):
        tensors = [leaf.flatten() for leaf in leaves if isinstance(leaf, torch.Tensor)]
        values = torch.cat(tensors) if tensors else torch.empty(0)
        if values.numel() < _ENOUGH_ELEMENTS:
            continue
        if bool((values == values[0]).all() or values.isnan().all()):
            state = f"constant ({values[0].item():.6g})"
        elif limits and _is_saturated(values, limits):
            state = "fully saturated"
        else:
            continue
        warnings.append(f"the reference for {output.name} is {state}, so the check is vacuous")
    return warnings


def _is_saturated(values: torch.Tensor, limits: Quantization) -> bool:
    margin = limits.step / 2
    return bool(((values < limits.lowest + margin) | (values > limits.highest - margin)).all())
