"""Tries other layouts on a model that broke a rule about its layout, and says what they gave."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ...errors import HarnessError
from ...rules.audit import find_float_ops
from ...text import counted
from ...verify.plan import Plan, verify
from ...verify.verdict import Verdict
from ..compiler.compilation import Compiler
from ..graph.structure import Inputs, InputsLike, as_inputs
from ..options import Options, parse_options
from .checks import Subject, cases_to_check

# A trial has the example alone, and another layout calls other operators.
_LEFT_OUT = ("samples", "perturb", "calibration", "ops", "explicit_layout")
_CHANNELS_LAST = "channels-last images, from `x.to(memory_format=torch.channels_last)`"


def with_tried_layouts(
    verdict: Verdict,
    compiler: Compiler,
    plan: Plan,
    model: Subject,
    inputs: InputsLike | None,
    options: Options,
) -> Verdict:
    case, fault = verdict.case, verdict.fault
    if not (case and fault and fault.facts.get("is_about_layout") and inputs is not None):
        return verdict
    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.fx.GraphModule):
        return verdict  # Its layouts were fixed when it was exported.
    # No board is flashed, and nobody is kept waiting, for the sake of a hint.
    simulated = [one for one in plan.devices if one.info.launcher in ("qemu", "native")]
    plan = replace(plan, devices=[] if compiler.settings.gdb else simulated)
    kept = {name: value for name, value in options.given.items() if name not in _LEFT_OUT}
    mended: list[tuple[int, str]] = []
    for words, example, is_explicit in _layouts(as_inputs(inputs), options):
        changed = parse_options({**kept, "explicit_layout": is_explicit, "min_sqnr_db": None})
        try:
            (trial,) = cases_to_check(compiler, model, example, changed)
        except HarnessError:
            continue
        if verify(trial, plan).passed:
            floats = len(find_float_ops(trial.program, trial.method)) * trial.is_quantized
            mended.append((floats, words))
            if not floats:
                break
    if not mended:
        return verdict
    floats, words = min(mended, key=lambda pair: pair[0])
    cost = f", with {counted(floats, 'operator')} in float" if floats else ""
    return verdict.failing(
        fault.with_hints(f"Tried for you: given {words}, this model passes{cost}."),
        *verdict.faults[1:],
    )


def _layouts(example: Inputs, options: Options) -> Iterator[tuple[str, Inputs, bool]]:
    """Those that the test did not use, each with its value of `explicit_layout`."""

    def laid_out(memory_format: torch.memory_format) -> Inputs:
        def change(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.clone(memory_format=memory_format) if tensor.dim() == 4 else tensor

        args, kwargs = tree_map_only(torch.Tensor, change, (example.args, example.kwargs))
        return Inputs(*args, **kwargs)

    def strides(inputs: Inputs) -> list[Any]:
        leaves = tree_leaves((inputs.args, inputs.kwargs))
        return [one.stride() for one in leaves if isinstance(one, torch.Tensor)]

    plain = laid_out(torch.contiguous_format)
    choices = [
        (_CHANNELS_LAST, laid_out(torch.channels_last), False),
        ("contiguous inputs and `explicit_layout=True`", plain, True),
        ("contiguous inputs and no `explicit_layout`", plain, False),
    ]
    seen = [(strides(example), options.compiling.explicit_layout)]
    for words, inputs, is_explicit in choices:
        is_new = (strides(inputs), is_explicit) not in seen
        is_possible = not is_explicit or options.compiling.flow in (None, "cortex-m")
        if (
            is_new
            and is_possible
            and (words != _CHANNELS_LAST or strides(inputs) != strides(plain))
        ):
            seen.append((strides(inputs), is_explicit))
            yield words, inputs, is_explicit
