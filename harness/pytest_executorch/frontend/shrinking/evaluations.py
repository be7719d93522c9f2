"""Finds the check inside an evaluation that failed."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConfigError
from ...verify.verdict import Verdict
from ..graph.structure import InputsLike
from ..graph.tensors import to_sample
from ..oracle.model_oracle import ModelOracle


def check_behind(
    verdict: Verdict, inputs: InputsLike | None, given: Mapping[str, Any]
) -> tuple[InputsLike | None, dict[str, Any]]:
    """Its inputs and options. They come from the verdict, since the data set may be used up."""
    case, fault = verdict.case, verdict.fault
    assert fault
    if fault.stage == "accuracy":
        raise ConfigError("a score belongs to the whole model, and no operator is at fault")
    if case is None and inputs is None:
        raise ConfigError("the example is not known: give it to evaluate as inputs=")
    if case is None or not isinstance(case.oracle, ModelOracle):
        return inputs, {name: one for name, one in given.items() if name != "calibration"}
    compilation, samples = case.oracle.compilation, case.oracle.samples
    worst = [site.sample for site in fault.sites if site.output and site.sample is not None]
    if worst and not case.method.state:
        samples = [samples[worst[0]]]
    model = compilation.model
    options = {**given, "samples": list(map(model.inputs_of, samples))}
    if compilation.has_own_calibration:
        options["calibration"] = list(map(model.inputs_of, compilation.calibration))
    return model.inputs_of(to_sample(model.example)), options
