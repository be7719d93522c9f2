"""What a library asks of a processor, and whether a target's has it."""

from dataclasses import dataclass
from pathlib import Path

from ...config.target import Target, kernel_family
from .archive import arm_attributes

# The values of the EABI's Tag_CPU_arch. A library names its architecture, but seldom its core.
_ARCHITECTURES = {
    10: ("cortex-m3",),
    11: ("cortex-m0", "cortex-m0plus"),
    12: ("cortex-m0", "cortex-m0plus"),
    13: ("cortex-m4", "cortex-m7"),
    16: ("cortex-m23",),
    17: ("cortex-m33", "cortex-m35p"),
    21: ("cortex-m55", "cortex-m85"),
}
_WIDE_ENUMS = "-fno-short-enums"
_ARMV7E_M = 13
_FIRST_FPV5 = 7  # Of Tag_FP_arch.
_FPUS = ("none", "fpv4-sp-d16", "fpv5-sp-d16", "fpv5-d16")  # Each runs the code of those before.
_DEFAULT_FPUS = {
    "cortex-m4": "fpv4-sp-d16",
    "cortex-m7": "fpv5-d16",
    "cortex-m33": "fpv5-sp-d16",
    "cortex-m35p": "fpv5-sp-d16",
    "cortex-m55": "fpv5-d16",
    "cortex-m85": "fpv5-d16",
}


@dataclass(frozen=True)
class Processor:
    cpus: tuple[str, ...]  # Empty if it is no Cortex-M.
    family: str  # As kernel_family() names it.
    fpu: str
    hard_float: bool
    short_enums: bool | None = None  # None if either size suits.

    @classmethod
    def of_target(cls, target: Target) -> "Processor":
        fpu = _DEFAULT_FPUS.get(target.cpu, "none") if target.fpu == "auto" else target.fpu
        chosen = [flag for flag in target.cflags if flag in ("-fshort-enums", _WIDE_ENUMS)]
        is_short = chosen[-1:] != [_WIDE_ENUMS]
        return cls((target.cpu,), kernel_family(target.cpu), fpu, target.fpu != "none", is_short)

    @classmethod
    def of_library(cls, library: Path) -> "Processor":
        attributes = arm_attributes(library)

        def number(tag: str) -> int:
            return int(attributes.get(tag, 0))

        architecture = number("TAG_CPU_ARCH")
        is_cortex_m = number("TAG_CPU_ARCH_PROFILE") == ord("M")
        has_dsp = architecture == _ARMV7E_M or number("TAG_DSP_EXTENSION")
        if not number("TAG_FP_ARCH"):
            fpu = "none"
        elif number("TAG_ABI_HARDFP_USE") != 1:  # 1 is single precision only.
            fpu = "fpv5-d16"
        else:
            fpu = "fpv5-sp-d16" if number("TAG_FP_ARCH") >= _FIRST_FPV5 else "fpv4-sp-d16"
        return cls(
            cpus=_ARCHITECTURES.get(architecture, ()) if is_cortex_m else (),
            family="Helium" if number("TAG_MVE_ARCH") else "DSP" if has_dsp else "scalar",
            fpu=fpu,
            hard_float=number("TAG_ABI_VFP_ARGS") == 1,
            short_enums={1: True, 2: False}.get(number("TAG_ABI_ENUM_SIZE")),
        )

    def runs_on(self, target: "Processor") -> bool:
        # A lesser family would run, but its kernels take other arguments than the program gives.
        return (
            set(target.cpus) <= set(self.cpus)
            and (self.family, self.hard_float) == (target.family, target.hard_float)
            and self.short_enums in (None, target.short_enums)
            and self.fpu_rank <= target.fpu_rank
        )

    @property
    def fpu_rank(self) -> int:
        return _FPUS.index(self.fpu)

    def __str__(self) -> str:
        if not self.cpus:
            return "a processor that is not a Cortex-M"
        usual_family = kernel_family(self.cpus[0])
        lacking = "" if self.family == usual_family else f" without {usual_family}"
        abi = "hard" if self.hard_float else "soft" if self.fpu == "none" else "softfp"
        fpu = "" if self.fpu == "none" else f", {self.fpu}"
        enums = f", 32-bit enums as with the cflag {_WIDE_ENUMS}" * (self.short_enums is False)
        return f"{' or '.join(self.cpus)}{lacking} ({abi} float ABI{fpu}{enums})"
