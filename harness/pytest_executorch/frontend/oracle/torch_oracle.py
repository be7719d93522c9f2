"""ExecuTorch's Python operators, on a computer that may not have them."""

from collections.abc import Mapping
from contextlib import suppress

from ...cache import Cache
from ...errors import ConfigError
from ...pte.method import Instruction, Method
from ...pte.program import Program
from ...pte.values import Array, HostValue, Samples
from ...verify.oracle import Oracle, Variant


def python_kernels(
    method: Method, instruction: Instruction, current: Mapping[int, HostValue]
) -> list[Array]:
    from .recompute import recompute

    return recompute(method, instruction, current)


class TorchOracle(Oracle):
    """It imports torch only when it is asked, so a computer without it can still make a case."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def recompute(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        return python_kernels(method, instruction, current)

    def own_outputs(self, program: Program, method: Method, samples: Samples) -> Samples | str:
        try:
            from .own_operators import own_outputs

            return own_outputs(program, method, samples, self._cache)
        except (ImportError, ConfigError):
            return "running the program in Python needs torch and executorch"

    def modelled_outputs(
        self, program: Program, method: Method, samples: Samples, variant: Variant | None = None
    ) -> Samples | None:
        with suppress(ImportError, ConfigError):
            from .own_operators import own_outputs

            outputs = own_outputs(program, method, samples, self._cache, variant, models_npu=True)
            return None if isinstance(outputs, str) else outputs
        return None
