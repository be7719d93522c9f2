"""A target's Ethos-U, as Vela, the firmware and the FVP all see it."""

import difflib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..errors import ConfigError, suggestion
from .schema import Folded, Integer, Invalid, Name, Section, Size
from .vela import ARM_MODES, MemoryMode, memory_mode_names, read_memory_mode

_MACS = {
    "ethos-u55": (32, 64, 128, 256),
    "ethos-u65": (256, 512),
    "ethos-u85": (128, 256, 512, 1024, 2048),
}
_A_SLIP = 0.85  # So like one of Arm's names that it is hardly a vendor's own.
_WHERE_TO_DEFINE = "A mode of your own needs its Vela file, as 'npu.vela_ini' in the target file."


class Npu(Section):
    kind: Annotated[Literal["ethos-u55", "ethos-u65", "ethos-u85"], Folded]
    macs: Integer
    base: Size
    irq: Annotated[Integer, Field(ge=0, lt=64)]
    system_config: str
    memory_mode: str
    vela_ini: Path | None = None
    arena_cache_size: Annotated[Size, Field(gt=0)] | None = None
    sram: Name
    dram: Name

    @field_validator("memory_mode")
    @classmethod
    def _as_arm_spells_it(cls, mode: str) -> str:
        return next((known for known in ARM_MODES if known.lower() == mode.lower()), mode)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.macs not in _MACS[self.kind]:
            raise Invalid(f"an {self.kind} has {_MACS[self.kind]} MACs, not {self.macs}", "macs")
        # Any other unknown mode may yet be defined by a test's vela_ini=.
        is_slip = difflib.get_close_matches(self.memory_mode, ARM_MODES, cutoff=_A_SLIP)
        if self.vela_ini or (is_slip and self.memory_mode not in ARM_MODES):
            key = "vela_ini"
            try:
                if not (self.vela_ini and read_memory_mode(self.vela_ini, self.memory_mode)):
                    key = "memory_mode"
                    _ = self.mode
            except ConfigError as error:
                raise Invalid(str(error), key) from None
        return self

    @property
    def accelerator(self) -> str:
        return f"{self.kind}-{self.macs}"

    @property
    def mode(self) -> MemoryMode:
        name, path = self.memory_mode, self.vela_ini
        if path:
            if mode := read_memory_mode(path, name):
                return mode
            hint = suggestion(name, memory_mode_names(path))
            raise ConfigError(f"unknown memory mode '{name}' in {path}. {hint}")
        if name not in ARM_MODES:
            hint = suggestion(name, ARM_MODES)
            raise ConfigError(f"unknown memory mode '{name}'. {hint} {_WHERE_TO_DEFINE}")
        if self.kind == "ethos-u55" and ARM_MODES[name].has_own_cache:
            raise ConfigError(
                f"an ethos-u55 cannot use {name}, since its second bus port only reads: "
                "choose Shared_Sram or Sram_Only."
            )
        return ARM_MODES[name]

    @property
    def program_region(self) -> str:
        return self.sram if self.mode.has_constants_in_sram else self.dram

    @property
    def scratch_region(self) -> str:
        return self.dram if self.mode.has_own_cache else self.sram
