"""Makes cases of whatever a test gives to `check`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...config.kernel_files import kernel_paths
from ...errors import ConfigError
from ...pte.containers import Source, holds_program
from ...pte.program import Program
from ...verify.case import Case
from ...verify.compare import Tolerance
from ...verify.criteria import Criteria
from ...verify.ready import stored_cases
from .. import TorchOperators
from ..compiler.compilation import Compiler
from ..compiler.flows import Flow
from ..compiler.operator_names import require_possible
from ..graph.structure import Inputs, InputsLike, as_inputs, each_inputs
from ..model.exported import Model
from ..options import CheckOptions, CompileOptions, split_options
from .models import ModelCases
from .ready import ReadyCases

Subject = Model | Program | Source
CaseMaker = Callable[[Iterable[Inputs]], Case]


def cases_to_check(
    compiler: Compiler, subject: Subject, inputs: InputsLike | None, keywords: Mapping[str, Any]
) -> Iterator[Case]:
    """One, unless they come from the tests that a .bpte holds."""
    if inputs is None and is_ready(subject):
        subject, options, criteria = _load(subject, keywords)
        keywords = {name: value for name, value in keywords.items() if name != "data"}
        if subject.tests or subject.method(options.method or "forward").inputs:
            for name in ("samples", "perturb", "reference", "expected"):
                if name in keywords:
                    raise ConfigError(f"{name}= needs inputs")
            python, kernels = TorchOperators(compiler.cache), kernel_paths(options.kernels)
            for case in stored_cases(subject, options.method, criteria, python):
                yield replace(case, kernels=kernels)
            return
    elif inputs is None:
        raise ConfigError("a model needs example inputs, such as (x,)")
    example = as_inputs(() if inputs is None else inputs)
    others = each_inputs(keywords.get("samples", ()), "samples")
    yield case_maker(compiler, subject, example, keywords)(chain([example], others))


def case_maker(
    compiler: Compiler, subject: Subject, example: Inputs, keywords: Mapping[str, Any]
) -> CaseMaker:
    """Compiles or loads once. The example is run only if it is among the maker's calls."""
    kernels = kernel_paths(keywords.get("kernels"))
    maker = _maker(compiler, subject, example, keywords)
    return lambda calls: replace(maker(calls), kernels=kernels)


def _maker(
    compiler: Compiler, subject: Subject, example: Inputs, keywords: Mapping[str, Any]
) -> CaseMaker:
    seed = compiler.settings.seed
    if is_ready(subject):
        program, options, criteria = _load(subject, keywords)
        return ReadyCases(program, example, options, criteria, TorchOperators(compiler.cache), seed)
    compiling, options, criteria = _split(keywords)
    for name in ("expected", "data"):
        if getattr(options, name) is not None:
            raise ConfigError(f"{name}= is for a ready program, such as a .pte, not for a model")
    assert not isinstance(subject, Program | bytes | bytearray)
    compilation = compiler.compile(subject, example, compiling, for_check=True)
    _require_possible_names(criteria, compilation.program, compilation.flow, compiling)
    return ModelCases(compilation, options, criteria, seed)


def is_ready(subject: Subject) -> bool:
    if isinstance(subject, str | Path):
        return holds_program(Path(subject))
    return isinstance(subject, Program | bytes | bytearray)


def _load(subject: Any, keywords: Mapping[str, Any]) -> tuple[Program, CheckOptions, Criteria]:
    compiling, options, criteria = _split(keywords)
    for name in {one.name for one in fields(CompileOptions)} & set(keywords) - {"method"}:
        raise ConfigError(f"{name}= is for compiling a model, and this program is ready")
    program = Program.load(subject, options.data)
    _require_possible_names(criteria, program, Flow(), compiling)
    return program, options, criteria


def _split(keywords: Mapping[str, Any]) -> tuple[CompileOptions, CheckOptions, Criteria]:
    if "calls" in keywords:
        raise ConfigError("calls= is for hil.run, since a check judges one method")
    compiling, options, tolerance = split_options(keywords, CompileOptions, CheckOptions, Tolerance)
    criteria = Criteria(tolerance, options.min_sqnr_db, options.ops, options.float_ops)
    return compiling, options, criteria


def _require_possible_names(
    criteria: Criteria, program: Program, flow: Flow, compiling: CompileOptions
) -> None:
    for option, names in (("ops", criteria.ops), ("float_ops", criteria.allowed_float_ops)):
        require_possible(option, names or (), program, flow, compiling)
