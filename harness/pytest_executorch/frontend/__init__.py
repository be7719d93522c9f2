"""The only importer of torch and executorch: it turns models into cases."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..cache import Cache
from ..errors import ConfigError
from ..pte.method import Instruction, Method
from ..pte.program import Program
from ..pte.values import Array, HostValue, Samples


def recompute_instruction(
    method: Method, instruction: Instruction, current: Mapping[int, HostValue]
) -> list[Array]:
    """Imports torch only when it is called, so a computer without it can still make a case."""
    from .oracle.recompute import recompute

    return recompute(method, instruction, current)


@dataclass(frozen=True)
class TorchOperators:
    """ExecuTorch's Python operators, on a computer that may not have them."""

    cache: Cache
    recompute = staticmethod(recompute_instruction)

    def outputs(self, program: Program, method: Method, samples: Samples) -> Samples | str:
        try:
            from .oracle.own_operators import own_outputs

            return own_outputs(program, method, samples, self.cache)
        except (ImportError, ConfigError):
            return "running the program in Python needs torch and executorch"
