"""Sizes and addresses as people write them."""

import re
from decimal import Decimal
from typing import Any

_SIZE = re.compile(r"(?:(0x[0-9a-f]+)|(\d+(?:\.\d+)?)\s*(?:([kmg])(?:i?b)?|b|bytes)?)")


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
