"""Each fault gives the arguments that it changes in a Cortex-M operator, or none if it cannot."""

from random import Random
from typing import Any

import torch

Arguments = dict[str, Any]

_WEIGHTS = ("weight", "weights")
_PER_CHANNEL = ("bias", "kernel_sum", "requantize_multipliers", "requantize_shifts")
_ZERO_POINTS = ("output_offset", "output_zero_point", "self_zero_point", "other_zero_point")


def dropped_bias(given: Arguments, _: Random) -> Arguments:
    if given.get("kernel_sum") is not None:
        return {"kernel_sum": _offset_sums(given).reshape_as(given["kernel_sum"])}
    return {} if given.get("bias") is None else {"bias": torch.zeros_like(given["bias"])}


def dropped_activation(given: Arguments, _: Random) -> Arguments:
    """A fused ReLU is the clamp at the lowest code, without which negative sums wrap."""
    if "lut" in given:
        return {"lut": torch.arange(-128, 128, dtype=torch.int8)}
    return {"activation_min": -32768} if given.get("output_offset") == -128 else {}


def wrong_scale(given: Arguments, random: Random) -> Arguments:
    share = random.choice([0.5, 0.9, 0.97, 0.99])
    if "other_multiplier" in given:
        return {"other_multiplier": int(given["other_multiplier"] * share)}
    if (multipliers := given.get("requantize_multipliers")) is None:
        return {}
    scaled = (torch.as_tensor(multipliers).double() * share).int()
    return {"requantize_multipliers": scaled.tolist() if isinstance(multipliers, list) else scaled}


def wrong_zero_point(given: Arguments, random: Random) -> Arguments:
    if not (names := [name for name in _ZERO_POINTS if name in given]):
        return {}
    name, distance = random.choice(names), random.choice([1, 2, 5])
    return {name: given[name] + (distance if given[name] < 0 else -distance)}


def swapped_channels(given: Arguments, random: Random) -> Arguments:
    if (name := next((name for name in _WEIGHTS if name in given), None)) is None:
        return {}
    dim = _channel_dim(given)
    order = list(range(given[name].shape[dim]))
    one, other = random.sample(order, 2)
    order[one], order[other] = other, one
    vectors = {k: given[k][..., order] for k in _PER_CHANNEL if torch.is_tensor(given.get(k))}
    return {name: given[name].index_select(dim, torch.tensor(order)), **vectors}


def wrong_padding(given: Arguments, _: Random) -> Arguments:
    """With the input's offset folded into the bias, the border is code 0 instead of real zero."""
    if given.get("bias") is None or not any(given.get("padding", ())):
        return {}
    return {"input_offset": 0, "bias": given["bias"] + _offset_sums(given)}


def truncation(given: Arguments, _: Random) -> Arguments:
    """To round half a code less is to round down."""
    name = "bias" if given.get("kernel_sum") is None else "kernel_sum"
    if given.get(name) is None:
        return {}
    multipliers, shifts = (torch.as_tensor(given[key]).double() for key in _PER_CHANNEL[2:])
    return {name: given[name] - (0.5 / (multipliers * 2 ** (shifts - 31))).round().int()}


def dead_channel(given: Arguments, random: Random) -> Arguments:
    if (name := next((name for name in _WEIGHTS if name in given), None)) is None:
        return {}
    dim = _channel_dim(given)
    channel = torch.tensor([random.randrange(given[name].shape[dim])])
    sums = {k: given[k] for k in _PER_CHANNEL[:2] if torch.is_tensor(given.get(k))}
    zeroed = {key: value.index_fill(-1, channel, 0) for key, value in sums.items()}
    return {name: given[name].index_fill(dim, channel, 0), **zeroed}


def one_channels_scale(given: Arguments, random: Random) -> Arguments:
    if not torch.is_tensor(multipliers := given.get("requantize_multipliers")):
        return {}
    scaled = multipliers.clone()
    scaled[random.randrange(len(scaled))] //= 2
    return {"requantize_multipliers": scaled}


def wrong_layout(given: Arguments, _: Random) -> Arguments:
    """A filter with its channels first, or a depthwise one with its rows for columns."""
    if (weight := given.get("weight")) is None:
        return {}
    order = (0, 2, 1, 3) if "depth_multiplier" in given else (0, 3, 1, 2)
    moved = weight.permute(order).reshape(weight.shape)
    return {} if moved.equal(weight) else {"weight": moved}


def _channel_dim(given: Arguments) -> int:
    return 3 if "depth_multiplier" in given else 0


def _offset_sums(given: Arguments) -> torch.Tensor:
    weights = next(given[name] for name in _WEIGHTS if name in given)
    rows = weights.movedim(_channel_dim(given), 0).flatten(1)
    return (rows.sum(1) * given["input_offset"]).int()


FAULTS = (
    dropped_bias,
    dropped_activation,
    wrong_scale,
    wrong_zero_point,
    swapped_channels,
    wrong_padding,
    truncation,
    dead_channel,
    one_channels_scale,
    wrong_layout,
)
