"""The questions of a verdict that only torch can answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from ..device.trace import Trace
from ..fault import Fault
from ..pte.method import Instruction, Method
from ..pte.program import Program
from ..pte.values import Array, HostValue, Samples
from .lockstep import Inspection


class Oracle(ABC):
    @abstractmethod
    def recompute(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        """An instruction's results, from the values that the device held before it."""

    @abstractmethod
    def own_outputs(self, program: Program, method: Method, samples: Samples) -> Samples | str:
        """All of the method's outputs on its own operators in Python, or why there are none."""


class GraphOracle(Oracle):
    """It also knows the reference's graph. Most of this is asked only beyond one step."""

    is_compiled_here = False  # Otherwise the program came ready, and is its own lowered graph.
    frozen_state: Sequence[str] = ()  # Buffers that quantization made constants.

    def faulty_pass(self) -> Fault | None:
        """About the first pass of the user's that changes the outputs, and was not meant to."""
        return None

    def scores(self, position: int) -> tuple[Samples, Samples] | None:
        """What decides an integer or bool output, such as an argmax's operand, if that is known.

        It is given for the float model and for the quantized one.
        """
        return None

    def following(self) -> AbstractContextManager[Callable[[Trace], Fault | None]]:
        """Gives each lowered operator the device's values, for one trace after another."""
        return nullcontext(lambda trace: None)

    @abstractmethod
    def lowered_outputs(self) -> Samples | str:
        """For each of the case's samples, or why there are none."""

    @abstractmethod
    def inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        """Gives each lowered operator the reference's own inputs, for these samples."""

    @abstractmethod
    def dithered(self, numbers: Sequence[int]) -> tuple[Samples, list[Samples]]:
        """The float model's outputs, if any, and the quantized model's with other roundings."""

    @abstractmethod
    def texts(self) -> dict[str, str]:
        """Each graph, by name."""
