"""Makes cases of whatever a test gives to `check`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...pte.containers import Source, holds_program
from ...pte.program import Program
from ...verify.case import Case
from ...verify.ready import stored_cases
from ..compiler.compilation import Compiler
from ..compiler.flows import Flow
from ..compiler.operator_names import require_possible
from ..compiler.quantization import FedStream
from ..graph.structure import Inputs, InputsLike, as_inputs, each_inputs
from ..model.loading import Model
from ..options import CompileKeywords, Options
from ..oracle.torch_oracle import TorchOracle
from .models import ModelCases
from .ready import ReadyCases

Subject = Model | Program | Source


def cases_to_check(
    compiler: Compiler, subject: Subject, inputs: InputsLike | None, options: Options
) -> Iterator[Case]:
    """One, unless they come from the tests that a .bpte holds."""
    if inputs is None and is_ready(subject):
        subject, method = _load(subject, options), options.compiling.method
        if subject.tests or subject.method(method or "forward").inputs:
            options.refuse(("samples", "perturb", "reference", "expected"), "needs inputs")
            oracle = TorchOracle(compiler.cache)
            yield from stored_cases(subject, method, options.criteria, options.kernels, oracle)
            return
        options = replace(options, data=None)
    elif inputs is None:
        raise ConfigError("a model needs example inputs, such as (x,)")
    example = as_inputs(() if inputs is None else inputs)
    options, others = calibrating_on_the_stream(example, options)
    yield case_maker(compiler, subject, example, options)(chain([example], others))


def calibrating_on_the_stream(
    example: Inputs, options: Options
) -> tuple[Options, Iterable[Inputs]]:
    """With the samples. One call does not show the range that a state will reach."""
    samples, compiling = each_inputs(options.samples, "samples"), options.compiling
    if not compiling.feedback or compiling.calibration is not None:
        return options, samples
    stream = FedStream([example, *samples])
    return replace(options, compiling=replace(compiling, calibration=stream)), stream[1:]


def case_maker(
    compiler: Compiler, subject: Subject, example: Inputs, options: Options
) -> Callable[[Iterable[Inputs]], Case]:
    """Compiles or loads once. The example is run only if it is among the maker's calls."""
    seed = compiler.settings.seed
    if is_ready(subject):
        return ReadyCases(_load(subject, options), example, options, compiler.cache, seed)
    options.refuse(("expected", "data"), "is for a ready program, such as a .pte, not for a model")
    assert not isinstance(subject, Program | bytes | bytearray)
    compilation = compiler.compile(subject, example, options.compiling, for_check=True)
    _require_possible_names(options, compilation.program, compilation.flow)
    return ModelCases(compilation, options, seed)


def is_ready(subject: Subject) -> bool:
    if isinstance(subject, str | Path):
        return holds_program(Path(subject))
    return isinstance(subject, Program | bytes | bytearray)


def _load(subject: Any, options: Options) -> Program:
    names = (name for name in CompileKeywords.__annotations__ if name != "method")
    options.refuse(names, "is for compiling a model, and this program is ready")
    program = Program.load(subject, options.data)
    _require_possible_names(options, program, Flow())
    return program


def _require_possible_names(options: Options, program: Program, flow: Flow) -> None:
    criteria = options.criteria
    for option, names in (("ops", criteria.ops), ("float_ops", criteria.allowed_float_ops)):
        require_possible(option, names or (), program, flow, options.compiling)
