"""Makes a case of a compiled model, or of a ready program and torch's inputs."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from ..pte.inputs import check_inputs
from ..pte.outputs import returned_outputs
from ..pte.program import Program
from ..pte.samples import SpooledSamples
from ..verify.case import Case
from ..verify.compare import Tolerance
from . import recompute_instruction
from .compiler import Compiler
from .graphs import ModelGraphs
from .model import Model
from .options import CheckOptions, CompileOptions, split_options
from .randomness import perturbations
from .structure import InputsLike, as_inputs, each_inputs, flatten, input_structure
from .tensors import to_sample


def case_of_model(
    compiler: Compiler, source: Model, inputs: InputsLike, keywords: Mapping[str, Any]
) -> Case:
    compiling, options, tolerance = split_options(keywords, CompileOptions, CheckOptions, Tolerance)
    compilation = compiler.compile(source, inputs, compiling)
    program, model, seed = compilation.program, compilation.model, compiler.settings.seed
    assert program.compiled
    given = (model.flat(one, "a sample") for one in each_inputs(options.samples, "samples"))
    every = chain([model.example], given, perturbations(model.example, options.perturb, seed))
    # A bad sample is refused here, or the references would trip over it.
    samples = SpooledSamples(check_inputs(program, program.method(), to_sample(s)) for s in every)
    is_quantized = program.compiled.is_quantized
    unperturbed = islice(samples, len(samples) - options.perturb)
    floats = model.float_outputs(unperturbed if is_quantized else samples)
    calibration = [to_sample(one) for one in compilation.calibration]
    return Case(
        program,
        samples,
        program.compiled.outputs,
        expected=compilation.quantized_outputs(samples) if is_quantized else floats,
        reference="quantized" if is_quantized else "float",
        tolerance=tolerance,
        float_outputs=floats if is_quantized else (),
        calibration=calibration if compilation.has_own_calibration else None,
        min_sqnr_db=options.min_sqnr_db,
        ops=options.ops or {},
        allowed_float_ops=options.allowed_float_ops,
        graphs=ModelGraphs(compilation, samples, tolerance),
        recompute=recompute_instruction,
    )


def case_of_program(
    program: Program, name: str, inputs: InputsLike, samples: Iterable[InputsLike]
) -> Case:
    method = program.method(name)
    structure = input_structure(program, method)
    calls = chain([as_inputs(inputs)], each_inputs(samples, "samples"))
    spooled = SpooledSamples(to_sample(flatten(call, structure)) for call in calls)
    outputs = program.compiled.outputs if program.compiled else returned_outputs(method)
    return Case(program, spooled, outputs, name)
