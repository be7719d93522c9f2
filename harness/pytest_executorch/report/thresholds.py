"""How much worse a metric may get."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, cast

from pydantic import AfterValidator, PlainValidator, create_model

from ..config.schema import Section
from ..config.sizes import parse_size
from ..measure.table import GAUGES

_RETRAINING_DB = 4
_FEW_ELEMENTS_DB = 26  # Three standard deviations of an SQNR, times the root of its elements.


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


def parse_gated(value: Any) -> Threshold:
    """For one of the harness's own metrics."""
    return AUTO if str(value).strip().lower() == AUTO.text else parse_threshold(value)


def automatic(metric: str, is_retrained: bool, elements: int) -> Threshold:
    """Other weights or inputs round otherwise. Their errors are left to the verdict."""
    if not (is_retrained and GAUGES[metric].follows_weights):
        return parse_threshold(GAUGES[metric].threshold)
    if metric != "sqnr_db":
        return parse_threshold("off")
    return parse_threshold(f"{_RETRAINING_DB + _FEW_ELEMENTS_DB / math.sqrt(elements):.1f}")


AUTO = Threshold("auto", 0)
_Threshold = Annotated[Threshold, PlainValidator(parse_gated)]
ThresholdText = Annotated[str, AfterValidator(lambda text: parse_threshold(text).text)]
GatedText = Annotated[str, AfterValidator(lambda text: parse_gated(text).text)]
_DEFAULTS: Any = {
    name: (_Threshold, AUTO if one.follows_weights or one.like else parse_threshold(one.threshold))
    for name, one in GAUGES.items()
}


class Thresholds(create_model("Defaults", __base__=Section, **_DEFAULTS)):  # type: ignore[misc]
    def overridden(self, own: Mapping[str, str]) -> "Thresholds":
        known = {name: parse_gated(own[name]) for name in own if name in GAUGES}
        every = dict(self) | known
        for name, gauge in GAUGES.items():
            if gauge.like and every[name] == AUTO:
                is_automatic = every[gauge.like] == AUTO
                every[name] = automatic(gauge.like, False, 1) if is_automatic else every[gauge.like]
        return cast(Thresholds, self.model_copy(update=every))
