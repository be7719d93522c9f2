"""Makes cases of the device steps of ExecuTorch's own testers, whose comparisons stay theirs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch.utils._pytree import tree_leaves

from ...device.station import Station
from ...errors import CannotRun
from ...fault import Fault, Kind
from ...pte.outputs import Output
from ...pte.program import Program
from ...pte.values import HostValue, Sample
from ...report.failure import exception_for
from ...report.support import Support, support_of
from ...verify.case import Calls, Case, References
from ...verify.compare import Tolerance, compare_samples
from ...verify.criteria import Criteria
from ...verify.plan import Plan, verify
from ...verify.stages.weak_data import value_range
from ...verify.verdict import Verdict
from ..graph.provenance import instruction_nodes, node_origin, root_operator
from ..graph.tensors import copied, to_numpy, to_sample, to_torch
from ..oracle.torch_oracle import TorchOracle

_PROGRAM_IS_OFF = (
    "The program's own operators in Python miss the reference too, so the cause is the lowering, "
    "or a tolerance that is tighter than rounding."
)


@dataclass(frozen=True)
class _Reference:
    value: HostValue
    step: float | None
    tolerance: Tolerance


@dataclass
class _Run:
    station: Station
    verdict: Verdict
    sources: dict[int, str]  # By instruction: the operator of the model that it stems from.
    returned: list[Any] = field(default_factory=list)
    references: dict[int, _Reference] = field(default_factory=dict)  # By output.


class TesterRuns:
    """A run gets its verdict once the tester has compared its outputs, or has moved on."""

    def __init__(
        self,
        choose: Callable[[str | None, str | None], Station],
        observe: Callable[[Verdict, dict[str, Support]], None],
    ) -> None:
        self._choose = choose
        self._observe = observe
        self._pending: _Run | None = None

    def run(self, manager: Any, inputs: Any, cpu: str | None, npu: str | None) -> Any:
        self.finish()
        station = self._choose(cpu, npu)
        nodes = instruction_nodes(manager.exported_program().graph)
        origins = {index: place for index, node in nodes.items() if (place := node_origin(node))}
        program = replace(Program.load(manager.buffer), cpu=cpu, origins=origins)
        count = len(program.method().outputs)
        outputs = [Output("output" if count == 1 else f"output[{n}]") for n in range(count)]
        calls = Calls.of([to_sample(map(copied, tree_leaves(inputs)))])
        case = Case.to_run(program, calls, (), outputs)
        if npu and not station.has_npu:  # Even with no delegate.
            reason = f"the {station.info.launcher} launcher has no NPU for {station.target.name}"
            verdict = Verdict(station.info, case, error=CannotRun(f"not run, since {reason}"))
        else:
            verdict = verify(case, Plan.to_run(station))
        run = _Run(station, verdict, {index: root_operator(node) for index, node in nodes.items()})
        if error := exception_for(verdict):
            self._report(run, replace(verdict, error=error))
            raise RuntimeError(str(error)) from error  # As an FVP's, which their marks expect.
        run.returned = [copied(to_torch(value)) for value in _outputs(verdict)]
        self._pending = run
        return tuple(run.returned)

    def compared(self, arguments: dict[str, Any], failure: AssertionError | None) -> None:
        if (run := self._pending) is None:
            return
        wanted, got = (tree_leaves(arguments[key]) for key in ("reference_output", "stage_output"))
        step = arguments["quantization_scale"]
        atol = arguments["atol"] + (step or 0) * arguments["qtol"]
        tolerance = Tolerance(None, float(atol), float(arguments["rtol"]))
        found = {
            position: _Reference(to_numpy(copied(reference)), step and float(step), tolerance)
            for reference, output in zip(wanted, got, strict=False)
            for position, returned in enumerate(run.returned)
            if returned is output
        }
        run.references |= found
        if failure and found:
            self._pending = None
            verdict = _blamed(run, tolerance, failure)
            error = exception_for(verdict)
            assert error
            self._report(run, replace(verdict, error=error))
            raise error from failure

    def finish(self) -> None:
        run, self._pending = self._pending, None
        if run:
            is_compared = len(run.references) == len(run.returned) > 0
            self._report(run, _as_check(run) if is_compared else run.verdict)

    def _report(self, run: _Run, verdict: Verdict) -> None:
        self._observe(verdict, support_of(verdict, run.sources))


def _outputs(verdict: Verdict) -> Sample:
    assert verdict.on_target
    assert verdict.on_target.outputs
    return verdict.on_target.outputs[0]


def _with_references(run: _Run, tolerance: Tolerance) -> Case:
    """An output that the tester has not reached is its own reference."""
    assert run.verdict.case
    expected = [
        run.references[position].value if position in run.references else value
        for position, value in enumerate(_outputs(run.verdict))
    ]
    references = References([expected], source="tester")
    return run.verdict.case.to_check(
        references, Criteria(tolerance), TorchOracle(run.station.cache)
    )


def _as_check(run: _Run) -> Verdict:
    """The tester has passed it. This only measures how far off it is."""
    case, comparisons = _with_references(run, run.references[0].tolerance), []
    for position, (output, value) in enumerate(
        zip(case.outputs, _outputs(run.verdict), strict=True)
    ):
        reference = run.references[position]
        tolerance, step = reference.tolerance, reference.step
        if step and isinstance(value, np.ndarray) and len(case.outputs) == 1:
            largest = max(map(abs, value_range([reference.value])))
            output = replace(output, step=step)
            tolerance = Tolerance(tolerance.allowed_at(largest) / step)
        comparisons += compare_samples([output], [[reference.value]], [[value]], tolerance)
    assert run.verdict.on_target
    on_target = replace(run.verdict.on_target, comparisons=comparisons)
    return replace(run.verdict, case=case, runs=[on_target])


def _blamed(run: _Run, tolerance: Tolerance, failure: AssertionError) -> Verdict:
    case = _with_references(run, tolerance)
    verdict = verify(case, Plan.to_run(run.station))
    if verdict.passed:  # The tester's own finding stands.
        return verdict.failing(Fault.of_text("device", Kind.NO_CULPRIT, str(failure).strip()))
    fault = verdict.fault
    if fault is None or fault.stage != "device" or fault.site.instruction is not None:
        return verdict
    own = TorchOracle(run.station.cache).own_outputs(case.program, case.method, case.samples)
    expected = case.references.expected or ()
    if isinstance(own, str) or all(
        one.passed for one in compare_samples(case.outputs, expected, own, tolerance)
    ):
        return verdict
    return verdict.failing(replace(fault, stage="lower", hints=(_PROGRAM_IS_OFF,)))
