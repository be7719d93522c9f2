"""Refuses a program that was compiled for another kind of core or NPU."""

from ..config.target import Target, kernel_family
from ..errors import ConfigError
from .method import Method
from .program import Program

_KERNEL_SUM_ARGUMENT = 3


def require_compatible(program: Program, method: Method, target: Target) -> None:
    if target.native:
        return  # Its cortex_m kernels take the arguments of every core.
    _require_same_npu(method, target)
    if not any(name.startswith("cortex_m::quantized_") for name in method.operators):
        return
    family = kernel_family(target.cpu)
    if program.cpu is not None:
        made_for = program.cpu
        matches = kernel_family(made_for) == family
    else:
        # A file does not name its CPU, but only Helium cores get a linear layer's kernel sums.
        has_sums = {
            method.values[instruction.args[_KERNEL_SUM_ARGUMENT]] is not None
            for instruction in method.instructions
            if instruction.name == "cortex_m::quantized_linear.out"
            and len(instruction.args) > _KERNEL_SUM_ARGUMENT
        }
        made_for = "a core without Helium" if family == "Helium" else "a core with Helium"
        matches = has_sums <= {family == "Helium"}
    if not matches:
        raise ConfigError(
            f"the program was compiled for {made_for}, but {target.name} is a {target.cpu}. "
            "Their kernels take different arguments and scratch: compile it for this target."
        )


def _require_same_npu(method: Method, target: Target) -> None:
    for delegate in method.delegates:
        flags = delegate.compile_specs.get("compile_flags", b"").decode(errors="replace").split()
        if target.npu is None or not flags:
            continue
        expected = {
            "--accelerator-config": target.npu.accelerator,
            "--memory-mode": target.npu.memory_mode,
        }
        for flag, _, value in (flag.partition("=") for flag in flags):
            if expected.get(flag, value) != value:
                raise ConfigError(
                    f"the program was compiled for {value}, but {target.name} has "
                    f"{expected[flag]}. Compile it for this target."
                )
