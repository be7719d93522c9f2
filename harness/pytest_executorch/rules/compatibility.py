"""Refuses a program that was compiled for another kind of core or NPU."""

from ..config.npu_memory import arena_cache_size, npu_of, with_npu
from ..config.target import Target, kernel_family
from ..config.vela import ARM_MODES, read_memory_mode
from ..errors import ConfigError
from ..pte.ethos_u import vela_options
from ..pte.method import Method
from ..pte.program import Program

_KERNEL_SUM_ARGUMENT = 3


class Incompatible(ConfigError):
    def __init__(self, message: str, made_for: str = "") -> None:
        super().__init__(message)
        self.made_for = made_for


def require_compatible(program: Program, method: Method, target: Target) -> None:
    if target.native:
        return  # Its cortex_m kernels take the arguments of every core.
    target_for(program, target)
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
        raise Incompatible(
            f"the program was compiled for {made_for}, but {target.name} is a {target.cpu}. "
            "Their kernels take different arguments and scratch: compile it for this target.",
            made_for,
        )


def target_for(program: Program, target: Target) -> Target:
    """The target with its NPU's memory arranged as Vela planned the program."""
    options = vela_options(*program.methods.values())
    if target.npu is None or not options:
        return target
    for one in options:
        if one.accelerator not in (None, target.npu.accelerator):
            raise Incompatible(
                f"the program was compiled for {one.accelerator}, but {target.name} has "
                f"{target.npu.accelerator}. Compile it for this target.",
                str(one.accelerator),
            )
    name, *others = dict.fromkeys(one.memory_mode or target.npu.memory_mode for one in options)
    if others:
        raise ConfigError(f"the program mixes the memory modes {name} and {others[0]}: choose one.")
    path = (program.compiled and program.compiled.vela_ini) or target.npu.vela_ini
    if path and name in ARM_MODES and not read_memory_mode(path, name):
        path = None
    fitted = with_npu(target, memory_mode=name, vela_ini=path)
    try:
        mode = npu_of(fitted).mode
    except ConfigError as error:
        raise ConfigError(f"the program was compiled for {name}: {error}") from None
    size = max(one.arena_cache_size or mode.arena_cache_size or 0 for one in options)
    if mode.has_own_cache and size not in (0, arena_cache_size(fitted)):
        return with_npu(fitted, arena_cache_size=size)
    return fitted
