"""Inputs that the model writes to, and the program leaves as they were."""

from ...fault import Fault, Kind, Site, Stage
from ..case import Case
from ..verdict import Verdict

_STEPS = {"quantize": "quantization", "lower": "lowering"}
_RETURN_IT = "If the caller reads it, return the new value as an output."


def judge_lost_writes(case: Case, verdict: Verdict, stage: Stage) -> Verdict:
    for lost in case.graphs.lost_writes() if case.graphs else ():
        if lost.stage != stage:
            continue
        name = f"input {lost.position}"
        summary = f"the model writes to {name}, and after {_STEPS[stage]} it no longer does"
        if stage == "lower" or not lost.is_scratch:
            sites = (Site(output=name),)
            return verdict.failing(Fault(stage, Kind.LOST_WRITE, summary, (), (_RETURN_IT,), sites))
        verdict = verdict.warning(f"{summary}. {_RETURN_IT}")
    return verdict
