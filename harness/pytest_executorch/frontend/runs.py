"""Makes a case that only runs a program, from torch's inputs."""

from collections.abc import Iterable
from itertools import chain

from ..pte.edges import program_inputs, read_edges
from ..pte.program import Program
from ..pte.samples import SpooledSamples
from ..verify.case import Case
from .structure import InputsLike, as_inputs, each_inputs, flatten, input_structure
from .tensors import to_sample


def case_of_run(
    program: Program, name: str, inputs: InputsLike, samples: Iterable[InputsLike]
) -> Case:
    method = program.method(name)
    structure, edges = input_structure(program, method), read_edges(program, method)
    calls = chain([as_inputs(inputs)], each_inputs(samples, "samples"))
    given = (to_sample(flatten(call, structure)) for call in calls)
    spooled = SpooledSamples(program_inputs(method, edges, sample) for sample in given)
    return Case(program, spooled, program.outputs(method), name)
