"""Makes a case of a compiled model, or of a ready program and torch's inputs."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from ..pte.inputs import check_inputs
from ..pte.outputs import Output
from ..pte.program import Program
from ..pte.samples import SpooledSamples
from ..pte.values import Samples
from ..verify.case import Case
from ..verify.compare import Tolerance
from ..verify.finding import Finding
from ..verify.rewriting import first_change
from . import recompute_instruction
from .compiler import Compiler
from .graphs import ModelGraphs
from .model import ExportedModel, Model
from .operator_names import require_possible
from .options import CheckOptions, CompileOptions, split_options
from .passes import pass_name
from .randomness import perturbations
from .screening import float_outputs_unless_random
from .structure import InputsLike, as_inputs, each_inputs, flatten, input_structure, output_names
from .tensors import to_sample


def case_of_model(
    compiler: Compiler, source: Model, inputs: InputsLike, keywords: Mapping[str, Any]
) -> Case:
    compiling, options, tolerance = split_options(keywords, CompileOptions, CheckOptions, Tolerance)
    compilation = compiler.compile(source, inputs, compiling, for_check=True)
    program, model, seed = compilation.program, compilation.model, compiler.settings.seed
    assert program.compiled
    for option, names in (("ops", options.ops), ("float_ops", options.allowed_float_ops)):
        require_possible(option, names or (), program, compilation.flow, compiling)
    given = (model.flat(one, "a sample") for one in each_inputs(options.samples, "samples"))
    every = chain([model.example], given, perturbations(model.example, options.perturb, seed))
    # A bad sample is refused here, or the references would trip over it.
    samples = SpooledSamples(check_inputs(program, program.method(), to_sample(s)) for s in every)
    is_quantized = program.compiled.is_quantized
    unperturbed = islice(samples, len(samples) - options.perturb)
    floats = float_outputs_unless_random(model, unperturbed if is_quantized else samples)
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
        scores=partial(compilation.scores, samples, len(floats)),
        frozen_state=compilation.frozen_state,
        faulty_pass=_faulty_pass(model, samples, floats, tolerance),
        ops=options.ops or {},
        allowed_float_ops=options.allowed_float_ops,
        graphs=ModelGraphs(compilation, samples, tolerance),
        recompute=recompute_instruction,
    )


def _faulty_pass(
    model: ExportedModel, samples: Samples, floats: Samples, tolerance: Tolerance
) -> list[Finding]:
    """About the first `before_quantize` pass that changes the outputs, and was not meant to."""
    if all(rewrite.is_intended for rewrite in model.rewrites):
        return []
    outputs = [Output(name) for name in output_names(model.output_structure)]
    is_original = len(floats) == len(samples) and not any(r.is_intended for r in model.rewrites)
    before = floats if is_original else model.original_outputs(samples)
    for number, rewrite in enumerate(model.rewrites):
        after = model.outputs_after(rewrite, samples)
        change = None if rewrite.is_intended else first_change(outputs, before, after, tolerance)
        if change and number == 0:  # The module may differ from its graph before any pass.
            change = first_change(outputs, model.exported_outputs(samples), after, tolerance)
        if change:
            name = pass_name(rewrite.transform)
            sample = f" for sample {change.sample}" if len(samples) > 1 else ""
            cause = f"a pass changes what the model computes{sample}"
            hint = f"If it is meant to, write changes_function({name}) in its place."
            operator = f"{name}, before_quantize[{number}]"
            return [Finding("quantize", cause, operator=operator, comparison=change, hint=hint)]
        before = after
    return []


def case_of_program(
    program: Program, name: str, inputs: InputsLike, samples: Iterable[InputsLike]
) -> Case:
    method = program.method(name)
    structure = input_structure(program, method)
    calls = chain([as_inputs(inputs)], each_inputs(samples, "samples"))
    spooled = SpooledSamples(to_sample(flatten(call, structure)) for call in calls)
    return Case(program, spooled, program.outputs(method), name)
