"""Makes cases of a model that is compiled here."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice

from ...errors import ConfigError
from ...pte.edges import program_inputs, read_edges
from ...pte.inputs import check_inputs
from ...pte.outputs import Output
from ...pte.samples import SpooledSamples
from ...pte.values import Sample, Samples
from ...verify.case import Case
from ...verify.compare import Tolerance
from ...verify.criteria import Criteria
from ...verify.finding import Finding
from ...verify.stages.rewriting import first_change
from .. import recompute_instruction
from ..compiler.compilation import Compilation
from ..compiler.screening import float_outputs_unless_random
from ..graph.structure import Inputs, output_names
from ..graph.tensors import to_sample
from ..inputs.randomness import perturbations
from ..model.exported import ExportedModel
from ..model.passes import pass_name
from ..model.references import ReferenceModel
from ..options import CheckOptions
from ..oracle.model_oracle import ModelGraphs


class ModelCases:
    """One compilation, for one set of inputs after another."""

    def __init__(
        self, compilation: Compilation, options: CheckOptions, criteria: Criteria, seed: int
    ) -> None:
        self._compilation, self._options, self._criteria = compilation, options, criteria
        self._seed = seed
        self._edges = read_edges(compilation.program, compilation.program.method())
        model, self._reference = compilation.model, None
        if options.reference is not None:
            if not model.is_converted:
                raise ConfigError(
                    "reference= is for a converted model or a ready program. This model is in "
                    "float, and is its own reference."
                )
            self._reference = ReferenceModel(options.reference, model.input_structure)
            if self._reference.is_converted:
                raise ConfigError("the reference of a converted model is its float model")
        if model.is_converted:
            criteria.require_float_reference(self._reference is not None)

    def __call__(self, calls: Iterable[Inputs]) -> Case:
        compilation, criteria, perturb = self._compilation, self._criteria, self._options.perturb
        program, model = compilation.program, compilation.model
        assert program.compiled
        given = (model.flat(one, "a sample") for one in calls)
        every = chain(given, perturbations(model.example, perturb, self._seed))
        samples = SpooledSamples(self._checked(to_sample(one)) for one in every)
        is_quantized = program.compiled.is_quantized
        unperturbed = islice(samples, len(samples) - perturb)
        floats = self._float_outputs(unperturbed if is_quantized else samples)
        has_codes = bool(self._edges.inputs)
        return Case(
            program,
            SpooledSamples(map(self._coded, samples)) if has_codes else samples,
            program.compiled.outputs,
            subject="model",
            expected=compilation.quantized_outputs(samples) if is_quantized else floats,
            reference="quantized" if is_quantized else "float",
            reference_name="quantized model" if is_quantized else "float model",
            tolerance=criteria.tolerance,
            float_inputs=samples if has_codes else (),
            float_outputs=floats if is_quantized else (),
            calibration=self._calibration(),
            min_sqnr_db=criteria.min_sqnr_db if floats else None,
            scores=None
            if model.is_converted
            else partial(compilation.scores, samples, len(floats)),
            frozen_state=compilation.frozen_state,
            faulty_pass=_faulty_pass(model, samples, floats, criteria.tolerance),
            ops=criteria.ops or {},
            allowed_float_ops=criteria.allowed_float_ops,
            graphs=ModelGraphs(compilation, samples, criteria.tolerance, self._float_outputs),
            recompute=recompute_instruction,
        )

    def _coded(self, sample: Sample) -> Sample:
        return program_inputs(self._compilation.program.method(), self._edges, sample)

    def _checked(self, sample: Sample) -> Sample:
        """A bad sample is refused here, or the references would trip over it."""
        program = self._compilation.program
        check_inputs(program, program.method(), self._coded(sample))
        return sample

    def _float_outputs(self, samples: Iterable[Sample]) -> Samples:
        model = self._compilation.model
        if self._reference is None:
            return () if model.is_converted else float_outputs_unless_random(model, samples)
        outputs, count = self._reference.outputs(samples), model.output_structure.num_leaves
        if len(outputs[0]) != count:
            raise ConfigError(
                f"the model returns {count} values, but the reference has {len(outputs[0])}"
            )
        return outputs

    def _calibration(self) -> Samples | None:
        compilation = self._compilation
        if compilation.model.is_converted:
            return ()
        return compilation.calibration if compilation.has_own_calibration else None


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
