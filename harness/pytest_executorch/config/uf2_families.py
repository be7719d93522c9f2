"""The numbers by which UF2 bootloaders know the files that are meant for their chip."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..errors import suggestion
from .sizes import parse_integer

FAMILIES = {
    "lpc55": 0x2ABC77EC,
    "mimxrt10xx": 0x4FB2D5BD,
    "nrf52": 0x1B57745F,
    "nrf52833": 0x621E937A,
    "nrf52840": 0xADA52840,
    "rp2040": 0xE48BFF56,
    "rp2350-arm-ns": 0xE48BFF5B,
    "rp2350-arm-s": 0xE48BFF59,
    "samd21": 0x68ED2B88,
    "samd51": 0x55114460,
    "stm32f4": 0x57755A57,
    "stm32f7": 0x53B80F00,
    "stm32h5": 0x4E8F1C5D,
    "stm32h7": 0x6DB66082,
    "stm32l4": 0x00FF6919,
}


def _parse_family(value: Any) -> Any:
    name = str(value).strip().lower().replace("_", "-")
    if name[:1].isdigit():
        return parse_integer(value)
    if name not in FAMILIES:
        hint = suggestion(name, FAMILIES)
        raise ValueError(f"unknown UF2 family '{value}'. {hint} Any other is given as a number.")
    return FAMILIES[name]


Uf2Family = Annotated[int, BeforeValidator(_parse_family), Field(gt=0, lt=1 << 32)]
