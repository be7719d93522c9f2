"""Finds the check inside an evaluation that failed."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConfigError, failure_stage
from ...verify.verdict import Verdict
from ..graph.structure import InputsLike
from ..graph.tensors import to_sample
from ..oracle.model_oracle import ModelGraphs


def check_behind(
    verdict: Verdict, inputs: InputsLike | None, given: Mapping[str, Any]
) -> tuple[InputsLike | None, dict[str, Any]]:
    """Its inputs and options. They come from the verdict, since the data set may be used up."""
    case = verdict.case
    if failure_stage(verdict.error) == "accuracy":
        raise ConfigError("a score belongs to the whole model, and no operator is at fault")
    if case is None and inputs is None:
        raise ConfigError("the example is not known: give it to evaluate as inputs=")
    if case is None or not isinstance(case.graphs, ModelGraphs):
        return inputs, {name: one for name, one in given.items() if name != "calibration"}
    compilation, samples = case.graphs.compilation, case.graphs.samples
    worst = [one.comparison.sample for one in verdict.findings if one.comparison][:1]
    if worst and not case.method.state:
        samples = [samples[worst[0]]]
    model = compilation.model
    options = {**given, "samples": list(map(model.inputs_of, samples))}
    if compilation.has_own_calibration:
        options["calibration"] = list(map(model.inputs_of, compilation.calibration))
    return model.inputs_of(to_sample(model.example)), options
