"""Sizes, addresses and other quantities as people write them."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_SIZE = re.compile(r"(0x[0-9a-f]+)u?l*|(\d+(?:\.\d+)?)\s*(?:([kmg])(?:i?b)?|b|bytes)?")
_QUANTITY = re.compile(r"(0x[0-9a-f]+)u?l*|([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)\s*([a-z]*)")

_COUNTS = {"": 1, "u": 1, "l": 1, "ul": 1}  # As copied from C.
_RATES = _COUNTS | {
    prefix + unit: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g"))
    for unit in ("", "hz", "bd", "baud", "bps")
}
_DURATIONS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
}


def parse_size(value: Any) -> int:
    """A size or an address: 512K, 512 KiB, 0x80000 and 524288 are the same."""
    text = str(value).strip().lower().replace("_", "")
    found = _SIZE.fullmatch(text)
    if found is None:
        raise ValueError(f"'{value}' is not a size or address such as 512K, 0x80000 or 524288")
    hexadecimal, number, unit = found.groups()
    if hexadecimal:
        return int(hexadecimal, 16)
    if re.match(r"0\d", number) and int(Decimal(number)):
        raise ValueError(f"'{value}' could be decimal, octal or hex: add 0x or drop the leading 0")
    size = Decimal(number) * 1024 ** " kmg".index(unit or " ")
    if size % 1:
        raise ValueError(f"'{value}' is not a whole number of bytes")
    return int(size)


def parse_integer(value: Any) -> int:
    return _whole(value, _quantity(value, _COUNTS, "a number such as 38 or 0x26"))


def parse_rate(value: Any) -> int:
    """16 MHz, 16e6 and 16_000_000 are the same."""
    return _whole(value, _quantity(value, _RATES, "a rate such as 16 MHz, 16e6 or 115200"))


def parse_seconds(value: Any) -> float:
    return float(_quantity(value, _DURATIONS, "a time such as 90, 90 s or 1.5 min"))


def _quantity(value: Any, units: Mapping[str, int], expected: str) -> Decimal:
    found = _QUANTITY.fullmatch(str(value).strip().lower().replace("_", ""))
    if found is None or not (found[1] or found[3] in units):
        raise ValueError(f"'{value}' is not {expected}")
    return Decimal(int(found[1], 16)) if found[1] else Decimal(found[2]) * units[found[3]]


def _whole(value: Any, number: Decimal) -> int:
    if number != int(number):
        raise ValueError(f"'{value}' is not a whole number")
    return int(number)


def show_size(size: int) -> str:
    units = (("M", 1 << 20), ("K", 1 << 10), ("", 1))
    return next(f"{size // factor}{unit}" for unit, factor in units if size % factor == 0)
