"""The gated metrics, and how much worse each may get."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, PlainValidator

from ..config.schema import Section
from ..config.sizes import parse_size


@dataclass(frozen=True)
class Threshold:
    text: str  # As it was written.
    amount: float
    is_percentage: bool = False

    @property
    def is_off(self) -> bool:
        return self.amount == math.inf

    def is_exceeded(self, old: float, new: float) -> bool:
        allowed = abs(old) * self.amount / 100 if self.is_percentage else self.amount
        return abs(new - old) > allowed and not math.isclose(abs(new - old), allowed)


def parse_threshold(value: Any) -> Threshold:
    text = str(value).strip()
    if text.lower() == "off":
        return Threshold("off", math.inf)
    try:
        amount = float(text.removesuffix("%"))
    except ValueError:
        try:
            amount = parse_size(text)
        except ValueError:
            amount = math.nan
    if not 0 <= amount < math.inf:
        raise ValueError(f"'{value}' is not a threshold such as 2%, 0.5, 1K or off")
    return Threshold(text, amount, text.endswith("%"))


_Threshold = Annotated[Threshold, PlainValidator(parse_threshold)]
ThresholdText = Annotated[str, AfterValidator(lambda text: parse_threshold(text).text)]


class Thresholds(Section):
    error_steps: _Threshold = parse_threshold("0")
    # The float reference comes from the host, and its last bits vary with the host's CPU.
    error_abs: _Threshold = parse_threshold("0.00001")
    sqnr_db: _Threshold = parse_threshold("0.5")
    float_ops: _Threshold = parse_threshold("0")
    pte_bytes: _Threshold = parse_threshold("1%")
    unread_bytes: _Threshold = parse_threshold("off")  # They are a part of `pte_bytes`.
    planned_bytes: _Threshold = parse_threshold("0")
    flash_bytes: _Threshold = parse_threshold("1%")
    ram_bytes: _Threshold = parse_threshold("1%")
    peak_bytes: _Threshold = parse_threshold("1%")
    stack_bytes: _Threshold = parse_threshold("5%")
    cost: _Threshold = parse_threshold("2%")
    npu_cycles: _Threshold = parse_threshold("2%")
    cpu_ops: _Threshold = parse_threshold("0")
    vela_npu_ops: _Threshold = parse_threshold("0")
    vela_sram_bytes: _Threshold = parse_threshold("1%")
    vela_dram_bytes: _Threshold = parse_threshold("1%")
    vela_flash_bytes: _Threshold = parse_threshold("1%")
    vela_cycles: _Threshold = parse_threshold("2%")
    score_float: _Threshold = parse_threshold("1%")
    score_quantized: _Threshold = parse_threshold("1%")
    score_device: _Threshold = parse_threshold("1%")

    def overridden(self, own: Mapping[str, str]) -> Self:
        known = {name: parse_threshold(own[name]) for name in own if name in GATED_METRICS}
        return self.model_copy(update=known)


GATED_METRICS = tuple(Thresholds.model_fields)
# The harness's own firmware has a share in these, so they move when it does.
FIRMWARE_METRICS = ("flash_bytes", "ram_bytes", "peak_bytes", "stack_bytes", "cost")
NPU_METRICS = ("cpu_ops", *(name for name in GATED_METRICS if name.startswith("vela_")))
# The compiler decides these. It has no say in `peak_bytes`, since the ABI fixes every size in it.
COMPILER_METRICS = ("flash_bytes", "ram_bytes", "stack_bytes", "cost")
HIGHER_IS_BETTER = frozenset({"sqnr_db", "score_float", "score_quantized", "score_device"})
