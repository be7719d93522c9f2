"""The questions of a verdict that only torch can answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from ..device.trace import Trace
from ..fault import Fault
from ..pte.method import Instruction, Method
from ..pte.program import Program
from ..pte.values import Array, HostValue, Samples
from .lockstep import Inspection


@dataclass(frozen=True)
class Shake:
    """A run of a program in which each code that was rounded moves up or down by one."""

    seed: int = 0
    moves_constants: bool = False  # The weights and the inputs too, and more where codes clip.
    is_by_code: bool = False  # Equal codes move alike, as a flat area rounds. No tie then breaks.
    is_output_clipped: bool = False  # In the reference too, so that needs no allowance.


@dataclass(frozen=True)
class Unclipped:
    """A run of a program in which the tails that calibration cut off are kept."""


Variant = Shake | Unclipped


class Oracle(ABC):
    @abstractmethod
    def recompute(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        """An instruction's results, from the values that the device held before it."""

    @abstractmethod
    def own_outputs(self, program: Program, method: Method, samples: Samples) -> Samples | str:
        """All of the method's outputs on its own operators in Python, or why there are none."""

    def modelled_outputs(
        self, program: Program, method: Method, samples: Samples, variant: Variant | None = None
    ) -> Samples | None:
        """The same, with its delegates on the model of the NPU."""
        return None


@dataclass(frozen=True)
class LostWrite:
    """The model writes to this input, and the program does not."""

    position: int
    stage: Literal["quantize", "lower"]
    is_scratch: bool  # The model goes on to use the result, so the write may only save memory.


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

    def faulty_stream(self, trace: Trace) -> Fault | None:
        """About the first delegate that does not compute exactly what its compiler was given."""
        return None

    def lost_writes(self) -> Sequence[LostWrite]:
        return ()

    def float_outputs(self, numbers: Sequence[int]) -> Samples:
        """There are none if there is no float model."""
        return ()

    def typical_outputs(self) -> Samples:
        """The float model's, on other inputs of the same kind."""
        return ()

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
    def dithered(self, numbers: Sequence[int], seed: int) -> Samples:
        """The quantized model's outputs with other rounding."""

    @abstractmethod
    def texts(self) -> dict[str, str]:
        """Each graph, by name."""
