"""Makes cases of a model that is compiled here."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice

from ...errors import CompileError, ConfigError
from ...pte.edges import program_inputs, read_edges, written_inputs
from ...pte.inputs import check_inputs
from ...pte.samples import SpooledSamples
from ...pte.values import Sample, Samples
from ...verify.case import Calls, Case, References
from ..compiler.compilation import Compilation
from ..compiler.screening import float_outputs_unless_random
from ..graph.structure import Inputs
from ..graph.tensors import to_sample
from ..inputs.probes import milder
from ..inputs.randomness import perturbations
from ..model.references import ReferenceModel
from ..options import Options
from ..oracle.model_oracle import ModelOracle


class ModelCases:
    """One compilation, for one set of inputs after another."""

    def __init__(self, compilation: Compilation, options: Options, seed: int) -> None:
        self._compilation, self._options, self._seed = compilation, options, seed
        self._edges = read_edges(compilation.program, compilation.program.method())
        model, self._reference = compilation.model, None
        if options.reference is not None:
            if not model.is_converted:
                raise ConfigError(
                    "reference= is for a converted model or a ready program. This model is in "
                    "float, and is its own reference."
                )
            self._reference = ReferenceModel(
                options.reference, model.input_structure, model.written
            )
            if self._reference.is_converted:
                raise ConfigError("the reference of a converted model is its float model")
        if model.is_converted:
            options.criteria.require_float_reference(self._reference is not None)

    def __call__(self, calls: Iterable[Inputs]) -> Case:
        model, perturb = self._compilation.model, self._options.perturb
        given = (model.flat(one, "a sample") for one in calls)
        every = chain(given, perturbations(model.example, perturb, self._seed))
        samples = SpooledSamples(self._checked(to_sample(one)) for one in every)
        if model.feedback:
            return self._streaming(samples, perturb)
        return self._case(samples, perturb).probed_by(partial(self._probe, samples))

    def _streaming(self, samples: Samples, perturbed: int) -> Case:
        """Each model has its own state. A device's is known once it has run."""
        model = self._compilation.model
        floats = self._reference.stream(samples, model.feedback) if self._reference else None
        floats = floats or model.stream(samples)

        def refed(inputs: Samples) -> Case:
            return self._case(inputs, perturbed, floats).with_feedback(model.feedback)

        first = refed(self._compilation.quantized_stream(samples) or floats)
        return first.with_feedback(model.feedback, refed)

    def _probe(self, samples: Samples) -> Case | None:
        try:
            return self._case(SpooledSamples(probes), 0) if (probes := milder(samples[0])) else None
        except (CompileError, ConfigError):  # The model need not take such inputs.
            return None

    def _case(self, samples: Samples, perturbed: int, float_inputs: Samples = ()) -> Case:
        compilation, options = self._compilation, self._options
        program = compilation.program
        assert program.compiled
        is_quantized = program.compiled.is_quantized
        unperturbed = islice(float_inputs or samples, len(samples) - perturbed)
        floats = self._float_outputs(unperturbed if is_quantized else samples)
        references = References(floats, "float", "model")
        if is_quantized:
            quantized = compilation.quantized_outputs(samples)
            references = References(quantized, "quantized", "model", floats, self._calibration())
        tolerance, method = options.criteria.tolerance, program.method()
        oracle = ModelOracle(compilation, samples, floats, tolerance, self._float_outputs)
        outputs = [*written_inputs(program, method).values(), *program.compiled.outputs]
        run = Case.to_run(program, Calls.on(method, self._edges, samples), options.kernels, outputs)
        return run.to_check(references, options.criteria, oracle)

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
        if (theirs := len(outputs[0]) - len(model.written)) != count:
            raise ConfigError(f"the model returns {count} values, but the reference has {theirs}")
        return outputs

    def _calibration(self) -> Samples | None:
        compilation = self._compilation
        if compilation.model.is_converted:
            return ()
        return compilation.calibration if compilation.has_own_calibration else None
