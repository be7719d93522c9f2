"""Where the bytes of a .pte, and of its .ptd files, go."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .method import Method, TensorSpec
from .program import Program


@dataclass(frozen=True)
class Storage:
    # By method and instruction: the constants that it is the first to read, and a delegate's blob.
    weight_bytes: Counter[tuple[str, int]]
    unread_bytes: int  # Constants that no instruction reads and no method returns.


def storage_of(program: Program) -> Storage:
    """The emitter stores equal constants once, so bytes are counted by place, not by tensor."""
    weights, counted = Counter[tuple[str, int]](), set[int]()
    methods = program.methods.values()
    for method in methods:
        for at, instruction in enumerate(method.instructions):
            read = dict(_places(method, method.flatten(instruction.args)))
            number = instruction.delegate
            if number is not None and (blob := method.delegates[number].blob):
                read[_address(blob)] = len(blob)
            for place, size in read.items():
                weights[method.name, at] += 0 if place in counted else size
                counted.add(place)
    counted.update(place for one in methods for place, _ in _places(one, one.used_values))
    stored = {
        place: size for one in methods for place, size in _places(one, range(len(one.values)))
    }
    return Storage(weights, sum(size for place, size in stored.items() if place not in counted))


def _places(method: Method, values: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The address and size of each stored tensor."""
    for spec in (method.values[value] for value in values):
        if isinstance(spec, TensorSpec) and spec.stored:
            yield _address(spec.stored), spec.nbytes


def _address(stored: memoryview) -> int:
    """All that a program stores is a view of its files' own bytes, so this tells them apart."""
    return np.frombuffer(stored, np.uint8).ctypes.data
