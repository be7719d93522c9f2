"""Makes the calls of a plain run, from torch's inputs."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain

from ...errors import ConfigError
from ...pte.edges import program_inputs, read_edges
from ...pte.inputs import check_inputs
from ...pte.program import Program
from ...pte.samples import SpooledSamples
from ...pte.values import Sample
from ...verify.case import Calls
from ..graph.structure import Inputs, InputsLike, as_inputs, each_inputs, flatten, input_structure
from ..graph.tensors import to_sample

Call = tuple[str, InputsLike]

_CALLS = 'calls must be a list of pairs, such as [("reset", ()), ("step", (x,))]'


def calls_of_run(
    program: Program,
    name: str,
    inputs: InputsLike,
    samples: Iterable[InputsLike],
    calls: Iterable[Call] | None = None,
) -> Calls:
    given = chain([as_inputs(inputs)], each_inputs(samples, "samples"))
    if calls is None:
        method = program.method(name)
        structure, edges = input_structure(program, method), read_edges(program, method)
        flat = SpooledSamples(to_sample(flatten(one, structure)) for one in given)
        return Calls.on(method, edges, flat)
    first, *others = given
    if first.args or first.kwargs or others or name != "forward":
        raise ConfigError("calls= says all that is run: leave out inputs, samples and method")
    return _listed_calls(program, calls)


def _listed_calls(program: Program, calls: Iterable[Call]) -> Calls:
    names: list[str] = []
    converter = cache(lambda name: _converter(program, name))

    def samples() -> Iterator[Sample]:
        for number, call in enumerate(calls if isinstance(calls, Iterable) else ()):
            if not isinstance(call, tuple | list) or len(call) != 2 or not isinstance(call[0], str):
                raise ConfigError(_CALLS)
            name, inputs = call
            method = program.method(name)
            names.append(name)
            try:
                yield check_inputs(program, method, converter(name)(as_inputs(inputs)))
            except ConfigError as error:
                raise ConfigError(f"call {number}, of '{name}': {error}") from None

    spooled = SpooledSamples(samples())
    if not names:
        raise ConfigError(_CALLS)
    return Calls(spooled, names, noun="call")


def _converter(program: Program, name: str) -> Callable[[Inputs], Sample]:
    method = program.method(name)
    structure, edges = input_structure(program, method), read_edges(program, method)
    return lambda inputs: program_inputs(method, edges, to_sample(flatten(inputs, structure)))
