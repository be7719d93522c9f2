"""Tries other options on a model that failed or stayed in float, and says what they gave."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ...cache import digest
from ...config.settings import NPU_MODEL
from ...errors import HarnessError
from ...fault import Fault, Kind
from ...progress import announce
from ...text import counted
from ...verify.plan import Plan, verify
from ...verify.verdict import Verdict
from ..compiler.compilation import Compiler
from ..graph.structure import Inputs
from ..options import Options, parse_options
from ..oracle.model_oracle import ModelOracle
from .checks import Subject, cases_to_check

_CHANNELS_LAST = "channels-last images, from `x.to(memory_format=torch.channels_last)`"
_WINDOWED = ("aten::convolution", "aten::avg_pool2d", "aten::max_pool2d_with_indices")
_NOT_FROM_THE_MODEL = ("export", "before_quantize", "float reference")  # Steps of a compilation.
_NEAR_THE_FLOOR_DB = 10
_MOST_KEPT = 3  # Rows of the ranking.


class _Change(NamedTuple):
    words: str
    options: Mapping[str, object]
    example: Inputs | None = None


_IN_FLOAT = _Change(
    'in float, with `flow="portable"`', {"flow": "portable", "explicit_layout": False}
)


@dataclass(frozen=True)
class Adviser:
    compiler: Compiler
    plan: Plan
    model: Subject
    example: Inputs
    options: Options

    def advised(self, verdict: Verdict) -> Verdict:
        if verdict.faults:
            return verdict.failing(self.mended(verdict.faults[0], verdict), *verdict.faults[1:])
        return self._with_ways_to_int8(verdict) if verdict.passed else verdict

    def mended(self, fault: Fault, verdict: Verdict | None = None) -> Fault:
        """With each change that makes the check pass."""
        found: list[tuple[int, _Change]] = []
        # No board is flashed, and nobody is kept waiting, for the sake of a hint.
        simulated = [
            one for one in self.plan.devices if one.info.launcher in ("qemu", "native", NPU_MODEL)
        ]
        plan = replace(self.plan, devices=[] if self.compiler.settings.gdb else simulated)
        if fault.stage == "quantize" and fault.kind is not Kind.LOST_WRITE:
            changes = list(self._keeping_in_float(verdict)) if verdict else []
        else:
            changes = (
                [*self._adapting(), *self._layouts(fault, verdict)] if _may_mend(fault) else []
            )
        if fault.kind is Kind.NO_KERNEL and self._is_for_the_cpu:
            changes.append(_IN_FLOAT)
        for change in changes:
            if change is _IN_FLOAT and found:
                break
            if change.example and any(not floats and one.example for floats, one in found):
                break  # One layout that leaves nothing in float is enough.
            if trial := self._passing(change, plan):
                found.append((sum(not one.is_kept for one in trial.float_ops), change))
        fewest = min((floats for floats, _ in found), default=0)
        cost = f", with {counted(fewest, 'operator')} in float" if fewest else ""
        hints = (
            f"Tried for you: {one.words}, this model passes{cost}."
            for n, one in found
            if n == fewest
        )
        return fault.with_hints(*hints)

    def _with_ways_to_int8(self, verdict: Verdict) -> Verdict:
        """Those that the test allows by name are known to it."""
        case = verdict.case
        left = [one for one in verdict.float_ops if not one.is_kept]
        if not (case and left and isinstance(case.oracle, ModelOracle)):
            return verdict
        if case.criteria.allowed_float_ops is not None:
            return verdict

        def write(folder: Path) -> None:
            ways: dict[int | None, str] = {}
            for change in self._adapting():
                if trial := self._passing(change, replace(self.plan, devices=[])):
                    still = {one.site.origin for one in trial.float_ops}
                    gone = (one for one in left if one.site.origin not in still)
                    way = f"Tried for you: {change.words}, it is int8"
                    ways = {
                        one.site.instruction: way for one in gone if one.site.origin or not still
                    }
            (folder / "ways.json").write_text(json.dumps(ways))

        detail = digest(case.criteria.min_sqnr_db, self.plan.chip, self.plan.target)
        with case.oracle.compilation.stored("advice", detail, write) as folder:
            ways = json.loads((folder / "ways.json").read_bytes())
        return replace(verdict, ways_to_int8={int(at): way for at, way in ways.items()})

    def _passing(self, change: _Change, plan: Plan) -> Verdict | None:
        # A generator is used up, and another program calls other operators.
        given = self.options.given.items()
        kept = {name: one for name, one in given if name != "ops" and not isinstance(one, Iterator)}
        try:
            with announce(f"trying the model {change.words}"):
                options = parse_options({**kept, **change.options})
                (case,) = cases_to_check(
                    self.compiler, self.model, change.example or self.example, options
                )
                trial = verify(case, plan)
        except HarnessError:
            return None
        return trial if trial.passed else None

    @property
    def _is_for_the_cpu(self) -> bool:
        """A flow of the user's own is not run more often than the test asks."""
        flow = self.options.compiling.flow or self.compiler.settings.flow or "cortex-m"
        return isinstance(flow, str) and flow.lower() != "ethos-u"

    def _adapting(self) -> Iterator[_Change]:
        if self._is_for_the_cpu and not self.options.compiling.adapt:
            yield _Change("with `adapt=True`", {"adapt": True})

    def _keeping_in_float(self, verdict: Verdict) -> Iterator[_Change]:
        floor = (self.options.criteria.min_sqnr_db or 0) + _NEAR_THE_FLOOR_DB
        worst = [row for row in verdict.sensitivity[:_MOST_KEPT] if row.sqnr_db < floor]
        names = list(dict.fromkeys(name for row in worst for name in row.span))
        if names and all(names) and verdict.case and (compiled := verdict.case.program.compiled):
            names = [*compiled.kept_float, *names]
            yield _Change(f"with `keep_float={names!r}`", {"keep_float": names})

    def _layouts(self, fault: Fault, verdict: Verdict | None) -> Iterator[_Change]:
        """Those that the test did not use."""
        floats = {one.operator.partition(".")[0] for one in verdict.float_ops} if verdict else ()
        if not (fault.facts.get("is_about_layout") or any(map(_WINDOWED.__contains__, floats))):
            return
        compiling, model = self.options.compiling, self.model
        if (
            compiling.adapt
            or not isinstance(model, torch.nn.Module)
            or isinstance(model, torch.fx.GraphModule)
        ):
            return  # Its layouts are not the example's to choose.
        plain, last = (
            _laid_out(self.example, one) for one in (torch.contiguous_format, torch.channels_last)
        )
        choices = [
            *[(_CHANNELS_LAST, last, False)] * (_strides(last) != _strides(plain)),
            *[("contiguous inputs and `explicit_layout=True`", plain, True)]
            * (compiling.flow in (None, "cortex-m")),
            ("contiguous inputs and no `explicit_layout`", plain, False),
        ]
        for words, inputs, is_explicit in choices:
            if (_strides(inputs), is_explicit) != (
                _strides(self.example),
                compiling.explicit_layout,
            ):
                yield _Change(f"given {words}", {"explicit_layout": is_explicit}, inputs)


def _may_mend(fault: Fault) -> bool:
    if fault.stage == "compile":
        return fault.facts.get("step") not in _NOT_FROM_THE_MODEL
    return fault.kind not in (Kind.WRONG_COUNTS, Kind.TOOL_FAILED, Kind.SILENT)


def _laid_out(example: Inputs, memory_format: torch.memory_format) -> Inputs:
    def change(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone(memory_format=memory_format) if tensor.dim() == 4 else tensor

    args, kwargs = tree_map_only(torch.Tensor, change, (example.args, example.kwargs))
    return Inputs(*args, **kwargs)


def _strides(inputs: Inputs) -> list[Any]:
    leaves = tree_leaves((inputs.args, inputs.kwargs))
    return [one.stride() for one in leaves if isinstance(one, torch.Tensor)]
