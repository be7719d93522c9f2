"""A metric of the user's own, as `hil.record` is given it."""

import math
from numbers import Integral, Real
from typing import Any

from ..errors import ConfigError
from .stored.schema import Recorded
from .thresholds import parse_threshold

_LONGEST_NAME = 200


def require_name(name: object) -> None:
    """For a check or a metric. It has to come back from the baseline as it went in."""
    is_text = isinstance(name, str) and name.isprintable() and len(name) <= _LONGEST_NAME
    if not is_text or not any(map(str.isalnum, str(name))):
        raise ConfigError(
            f"a name is a line of up to {_LONGEST_NAME} characters with a letter or a digit in it, "
            f"not {name!r:.60}"
        )


def make_recorded(name: str, value: Any, better: Any, threshold: Any) -> Recorded:
    require_name(name)
    number = finite_number(value)
    if number is None:
        raise ConfigError(f"the value of '{name}' must be one finite number, not {value!r:.60}")
    if better not in ("lower", "higher"):
        raise ConfigError(f"better must be 'lower' or 'higher', not {better!r:.60}")
    try:
        return Recorded(value=number, better=better, threshold=parse_threshold(threshold).text)
    except ValueError as error:
        raise ConfigError(f"the threshold of '{name}': {error}") from None


def finite_number(value: Any) -> int | float | None:
    """A plain number, also from a tensor or an array of one element."""
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, Real) and math.isfinite(value) else None
