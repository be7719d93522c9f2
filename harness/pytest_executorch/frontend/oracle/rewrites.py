"""Whether the user's passes have kept what the model computes."""

from ...fault import Fault, Kind, Site
from ...pte.outputs import Output
from ...pte.values import Samples
from ...verify.compare import Tolerance
from ...verify.stages.rewriting import first_change
from ...verify.wording import describe_difference
from ..graph.structure import output_names
from ..model.exported import ExportedModel
from ..model.passes import pass_name

_OUR_FAULT = (
    "That is a fault of the harness, unless the model depends on how its tensors lie in memory, or "
    "on the order in which floats are summed. hil.shrink finds the operator."
)


def faulty_pass(
    model: ExportedModel, samples: Samples, floats: Samples, tolerance: Tolerance
) -> Fault | None:
    """About the first pass that changes the outputs, and was not meant to."""
    if all(one.is_intended for one in model.passes):
        return None
    names = (*(f"input {at}" for at in model.written), *output_names(model.output_structure))
    outputs = [Output(name) for name in names]
    is_original = len(floats) == len(samples) and not any(one.is_intended for one in model.passes)
    before = floats if is_original and not model.feedback else model.original_outputs(samples)
    for number, applied in enumerate(model.passes):
        after = model.outputs_after(applied, samples)
        change = None if applied.is_intended else first_change(outputs, before, after, tolerance)
        if change and number == 0:  # The module may differ from its graph before any pass.
            change = first_change(outputs, model.exported_outputs(samples), after, tolerance)
        if change:
            name = pass_name(applied.transform)
            sample = f" for sample {change.sample}" if len(samples) > 1 else ""
            which = "adapt=True" if applied.is_adapt else f"{name}, before_quantize[{number}]"
            hint = f"If it is meant to, write changes_function({name}) in its place."
            return Fault(
                *("quantize", Kind.FAULTY_PASS),
                f"a pass changes what the model computes{sample}: {which}",
                (describe_difference(change),),
                (_OUR_FAULT if applied.is_adapt else hint,),
                (Site(sample=change.sample, output=change.output.name),),
                facts={"pass": which},
            )
        before = after
    return None
