"""The only importer of torch and executorch: it turns models into cases."""

from collections.abc import Mapping

from ..pte.method import Instruction, Method
from ..pte.values import Array, HostValue


def recompute_instruction(
    method: Method, instruction: Instruction, current: Mapping[int, HostValue]
) -> list[Array]:
    """Imports torch only when it is called, so a computer without it can still make a case."""
    from .recompute import recompute

    return recompute(method, instruction, current)
