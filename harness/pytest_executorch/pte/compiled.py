"""What a compilation knows that the .pte does not say."""

from dataclasses import dataclass

from torch.utils._pytree import TreeSpec


@dataclass(frozen=True)
class Quantization:
    """How an output is quantized."""

    step: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Compiled:
    flow: str
    cpu: str
    is_quantized: bool
    output_quantization: list[Quantization | None]  # One for each leaf that the model returns.
    dynamic_dims: dict[int, list[int]]  # By input position.
    text_inputs: dict[int, str]  # By input position. The .pte holds None in their place.
    origins: dict[int, str]  # By instruction: the user's module and source line.
    float_reasons: dict[int, str]  # By instruction: why it would not be int8.
    input_structure: TreeSpec
    output_structure: TreeSpec
