"""A streaming model's outputs, which become the inputs of its next call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..errors import ConfigError
from ..pte.values import Sample
from .criteria import is_count

Feedback = Mapping[int, int]  # For an output's position, that of the input which it becomes.


def parse_feedback(given: object, inputs: Sequence[str], outputs: Sequence[str]) -> Feedback:
    """Each input and output is given by its type and shape."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(map(is_count, (*given, *given.values()))):
        raise ConfigError(
            f"feedback must map outputs to inputs by position, as in {{1: 1}}, not {given!r:.60}"
        )
    for source, fed in given.items():
        for name, at, known in (("output", source, outputs), ("input", fed, inputs)):
            if at >= len(known):
                raise ConfigError(
                    f"feedback: there is no {name} {at}. It has {len(known)}, counted from 0."
                )
        if outputs[source] != inputs[fed]:
            raise ConfigError(
                f"feedback: output {source} is {outputs[source]}, but input {fed} is {inputs[fed]}"
            )
    if len(set(given.values())) < len(given):
        raise ConfigError("feedback gives one input more than one output")
    return {int(source): int(fed) for source, fed in given.items()}


def fed(sample: Sample, returned: Sample, feedback: Feedback) -> Sample:
    states = {at: returned[source] for source, at in feedback.items()}
    return [states.get(at, value) for at, value in enumerate(sample)]


def streamed(
    samples: Iterable[Sample], feedback: Feedback, call: Callable[[Sample], Sample]
) -> Iterator[Sample]:
    """The inputs that each call really gets. `call` gives what the model returns."""
    returned = None
    for sample in samples:
        inputs = sample if returned is None else fed(sample, returned, feedback)
        yield inputs
        returned = call(inputs)
