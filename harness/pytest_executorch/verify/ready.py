"""Makes a case of a ready program. It needs no torch, and checks more where there is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import ConfigError
from ..pte.edges import (
    Edges,
    has_quantized_operators,
    read_edges,
    stepped_outputs,
    unknown_scale,
    written_inputs,
)
from ..pte.inputs import check_inputs
from ..pte.method import TensorSpec
from ..pte.outputs import Output
from ..pte.program import Program
from ..pte.values import HostValue, Samples, is_float, numpy_dtype
from .case import Calls, Case, ReferenceKind, References
from .compare import Tolerance
from .criteria import Criteria
from .oracle import GraphOracle, Oracle

_OFF_GRID = 1e-3  # Of a step.


@dataclass(frozen=True)
class Reference:
    outputs: Samples
    model: Literal["float", "quantized"] | None = None  # None for values of unknown origin.
    edges: Edges = field(default_factory=Edges)  # For a program that does not store its scales.
    oracle: Callable[[Case], GraphOracle] | None = None  # Of a quantized model.
    perturbed: int = 0  # The last samples, which are unlike the data that it was calibrated on.


def stored_cases(
    program: Program, name: str | None, criteria: Criteria, kernels: Sequence[Path], oracle: Oracle
) -> Iterator[Case]:
    """For the tests that a .bpte holds: of one method, or of all."""
    tests = [test for test in program.tests if name in (None, test.method)]
    if not tests:
        known = ", ".join(dict.fromkeys(test.method for test in program.tests))
        others = f" It has some for: {known}." if known else ""
        raise ConfigError(f"the file holds no test for '{name or 'forward'}': give inputs.{others}")
    groups = defaultdict(list)
    for test in tests:
        groups[test.method, test.expected is None].append(test)
    for (method, is_bare), group in groups.items():
        if (method, not is_bare) in groups and program.method(method).state:
            raise ConfigError(
                f"'{method}' keeps state, and only some of its tests have expected outputs"
            )
        samples, expected = zip(*((test.inputs, test.expected) for test in group), strict=True)
        reference = None if is_bare else Reference(expected)
        yield ready_case(program, method, samples, reference, criteria, kernels, oracle)


def ready_case(
    program: Program,
    name: str,
    samples: Samples,
    reference: Reference | None,
    criteria: Criteria,
    kernels: Sequence[Path],
    oracle: Oracle,
) -> Case:
    method = program.method(name)
    if not method.outputs:
        raise ConfigError(f"method '{name}' returns nothing, so there is nothing to compare")
    edges = read_edges(program, method).completed_by(reference.edges if reference else Edges())
    is_quantized = has_quantized_operators(method)
    calls = Calls.on(method, edges, samples)
    for sample in calls.inputs:
        check_inputs(program, method, sample)
    written = [*written_inputs(program, method).values()]
    outputs = stepped_outputs(program, method, edges)
    is_golden = reference is not None and reference.model is None
    run = Case.to_run(program, calls, kernels, outputs if is_golden else [*written, *outputs])
    given, tolerance = (
        _as_real(run, edges, reference.outputs) if reference else (),
        criteria.tolerance,
    )
    is_far = reference is not None and is_quantized and _is_float(run, reference, given, tolerance)
    criteria.require_float_reference(is_far)
    if is_golden and written:
        run, given = _with_written_inputs(run, written, given, oracle)
    if reference and not is_far:
        return _against(run, reference, given, criteria, oracle)
    own = oracle.own_outputs(program, method, calls.inputs)
    if given and method.delegates:
        own = oracle.modelled_outputs(program, method, calls.inputs) or own
    if not isinstance(own, str):
        natural = given[: len(given) - reference.perturbed] if reference else ()
        kind: ReferenceKind = "quantized" if is_quantized else "float"
        return run.to_check(
            References([*map(run.real, own)], kind, "own", natural), criteria, oracle
        )
    if not given or criteria.min_sqnr_db is None:
        remedy = "Leave min_sqnr_db on" if given else "Give expected outputs, or a reference model"
        lacking = f"there is nothing to compare with, since {own}. {remedy}."
        return run.to_check(References(lacking=lacking), criteria, oracle)
    if tolerance.qtol is not None:
        raise ConfigError(f"qtol needs a quantized reference, and there is none, since {own}")
    return run.to_check(References(floats=given), criteria, oracle)


def _with_written_inputs(
    run: Case, written: list[Output], golden: Samples, oracle: Oracle
) -> tuple[Case, Samples]:
    """Golden outputs say nothing of those, so the program's own operators do, if they can run."""
    own = oracle.own_outputs(run.program, run.method, run.samples)
    if isinstance(own, str):
        return run, golden
    run = Case.to_run(run.program, run.calls, run.kernels, [*written, *run.outputs])
    pairs = zip(map(run.real, own), golden, strict=True)
    return run, [[*ours[: len(written)], *theirs] for ours, theirs in pairs]


def _against(
    run: Case, reference: Reference, given: Samples, criteria: Criteria, oracle: Oracle
) -> Case:
    if reference.oracle:
        return run.to_check(
            References(given, "quantized", "model"), criteria, reference.oracle(run)
        )
    if reference.model:
        return run.to_check(References(given, "float", "model"), criteria, oracle)
    outputs, tolerance = run.outputs, criteria.tolerance
    if tolerance.qtol is None and (tolerance.atol is not None or tolerance.rtol is not None):
        # The test's own limit holds for every output, in place of its steps.
        outputs = [replace(one, step=None) if one.zero_point is None else one for one in outputs]
    kind: ReferenceKind = "expected" if has_quantized_operators(run.method) else "float"
    return run.to_check(References(given, kind, "given"), criteria, oracle, outputs)


def _is_float(case: Case, reference: Reference, given: Samples, tolerance: Tolerance) -> bool:
    """Whether it lies off the program's grids, as only a float model's outputs do."""
    if reference.model:
        return reference.model == "float"
    if any(limit is not None for limit in vars(tolerance).values()):
        return False
    floats = [
        (output, value)
        for sample in given
        for output, value in zip(case.outputs, sample, strict=True)
        if isinstance(value, np.ndarray) and is_float(value)
    ]
    stepped = [value.astype(float) / output.step for output, value in floats if output.step]
    if not stepped:
        return bool(floats)
    return any((abs(one - one.round()) > _OFF_GRID + 1e-6 * abs(one)).any() for one in stepped)


def _as_real(case: Case, edges: Edges, expected: Samples) -> Samples:
    if len(expected) != len(case.samples):
        raise ConfigError(
            f"there are expected outputs for {len(expected)} calls, and inputs for "
            f"{len(case.samples)}"
        )
    specs = case.method.last_outputs(len(case.outputs))
    written = sum(output.is_input for output in case.outputs)

    def convert(position: int, output: Output, value: HostValue) -> HostValue:
        spec = specs[position]
        if not isinstance(value, np.ndarray) or not isinstance(spec, TensorSpec):
            return value
        if output.zero_point is not None and is_float(value):
            if not output.is_input and position - written not in edges.outputs:
                raise unknown_scale(output.name, spec.dtype)
            return value.astype(np.float32)
        if value.dtype == np.float64 and spec.is_float:  # NumPy's default.
            return value.astype(numpy_dtype(spec.dtype))
        return output.real(value)

    for sample in expected:
        if len(sample) != len(case.outputs):
            raise ConfigError(
                f"method '{case.method.name}' returns {len(case.outputs) - written} values, "
                f"but the reference has {len(sample) - written}"
            )
    return [
        [convert(at, *pair) for at, pair in enumerate(zip(case.outputs, sample, strict=True))]
        for sample in expected
    ]
