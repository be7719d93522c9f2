"""Ranks a model's modules by what quantization does to them: when asked, or after a failure."""

from dataclasses import replace
from itertools import chain, islice

from ...errors import ConfigError, HarnessError
from ...fault import Kind, Origin, Site
from ...verify.sensitivity import Sensitivity
from ...verify.verdict import Verdict
from ..compiler.compilation import Compiler
from ..compiler.quantization import Quantization
from ..graph.structure import InputsLike, as_inputs
from ..graph.tensors import to_sample
from ..model.loading import Model
from ..options import Options
from ..oracle.model_oracle import ModelOracle
from ..sensitivity.ranking import rank_modules
from .checks import calibrating_on_the_stream, is_ready

_SAMPLES_AFTER_A_FAILURE = 32
_NAMED = 3
_HARMLESS_DB = 20  # Above the worst.


def sensitivity_of(
    compiler: Compiler, model: Model, inputs: InputsLike, options: Options
) -> list[Sensitivity]:
    if is_ready(model):
        raise ConfigError("sensitivity needs the float model, and this program is ready")
    example, is_calibrated = as_inputs(inputs), options.compiling.calibration is not None
    options, samples = calibrating_on_the_stream(example, options)
    made = Quantization(compiler.target, compiler.settings, model, example, options.compiling)
    calls = (to_sample(made.model.flat(one, "a sample")) for one in chain([example], samples))
    return rank_modules(made, calls, made.calibration if is_calibrated else ())


def with_worst_modules(verdict: Verdict) -> Verdict:
    case, fault = verdict.case, verdict.fault
    if not (case and fault and isinstance(case.oracle, ModelOracle)):
        return verdict
    if fault.kind not in (Kind.LOW_SQNR, Kind.CHANGED_ANSWERS, Kind.LOW_SCORE):
        return verdict
    try:
        samples = islice(case.oracle.samples, _SAMPLES_AFTER_A_FAILURE)
        rows = rank_modules(case.oracle.compilation, samples)
    except HarnessError:  # As for a converted model. The failure stands without them.
        return verdict
    if not (
        worst := [row for row in rows[:_NAMED] if row.sqnr_db < rows[0].sqnr_db + _HARMLESS_DB]
    ):
        return verdict
    lines = ("Quantized alone, these hurt the outputs most:", *(f"  {row}" for row in worst))
    is_about_data = worst[0].cause in ("outlier", "clipping", "levels")
    fault = replace(
        fault,
        details=(*fault.details, *lines),
        hints=fault.hints if is_about_data or fault.kind is Kind.LOW_SCORE else (),
        sites=(*fault.sites, *(Site(origin=Origin(row.module)) for row in worst if row.span)),
    )
    return replace(verdict, faults=[fault, *verdict.faults[1:]], sensitivity=rows)
