"""Reads arrays of bytes from a C header or source, as tools that embed a file write them."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ..errors import ConfigError

MAX_TEXT_BYTES = 128 << 20

_HEAD_ITEMS = 8  # A FlatBuffer's offset and mark.
_CHUNK_CHARACTERS = 1 << 20

_NOT_CODE = re.compile(
    r"""/\*.*?(?:\*/|\Z) | //[^\r\n]* | "(?:\\.|[^"\\\n])*+"? | \\(?=[\r\n])
        | '(?:\\x[0-9a-fA-F]{1,2}|\\[0-3]?[0-7]{1,2}|\\[abfnrtv\\'"]|[ -&(-\[\]-~])'""",
    re.DOTALL | re.VERBOSE,
)
_INITIALIZER = re.compile(rf"\{{(?=((?:[^{{}},]++,){{{_HEAD_ITEMS}}}))([^{{}}]*+)(\}}?)")
_TYPE = r"(?:(?:(?:un)?signed\s++)?char|(?:std::)?(?:u?int8_t|byte)|u8)"
_ITEM = re.compile(
    rf"""(?:\(\s*+{_TYPE}\s*+\)|{_TYPE}|static_cast<\s*+{_TYPE}\s*+>)?[\s(]*+
         ([-+]?)(?:(0[0-7]{{1,8}})|(0x[0-9a-f]{{1,8}}|0b[01]{{1,8}}|0|[1-9][0-9]{{0,2}}))u?l*[\s)]*+""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class CArray:
    head: bytes  # Its first bytes, which say what it holds.
    _found: re.Match[str]

    @property
    def line(self) -> int:
        return self._found.string.count("\n", 0, self._found.start()) + 1

    def content(self, name: str) -> bytes:
        if not self._found[3]:
            raise ConfigError(f"{name} is truncated: the array on line {self.line} has no end")
        try:
            return _bytes_of(self._found[2])
        except ValueError as error:
            raise ConfigError(f"{name} is damaged: the array on line {self.line} {error}") from None


def byte_arrays(source: bytes, name: str) -> Iterator[CArray]:
    """Each initializer that begins with bytes. A file of bare items counts as one."""
    encoding = json.detect_encoding(source)
    if "\0" in source[:4096].decode(encoding, "replace"):
        return
    if len(source) > MAX_TEXT_BYTES:
        raise ConfigError(f"{name} is over the limit of {MAX_TEXT_BYTES:,} bytes for C source")
    code = _NOT_CODE.sub(_as_code, source.decode(encoding, "replace"))
    for found in _INITIALIZER.finditer(code if "{" in code else f"{{{code}}}"):
        try:
            head = _bytes_of(found[1])
        except ValueError:  # Labels, scales and the like.
            continue
        yield CArray(head, found)


def _as_code(found: re.Match[str]) -> str:
    """A character becomes its number. Of anything else only the line ends are kept."""
    if found[0].startswith("'"):
        escaped = re.sub(r"^\\x(.)$", r"\\x0\1", found[0][1:-1])
        return str(ord(codecs.decode(escaped, "unicode_escape")))
    return ('""' if found[0].startswith('"') else " ") + "\n" * found[0].count("\n")


def _bytes_of(items: str) -> bytes:
    """A piece at a time, since a list of all the items would take 60 bytes for each."""
    items = items.rstrip().removesuffix(",") + ","
    data, start = bytearray(), 0
    while start < len(items):
        end = items.index(",", min(start + _CHUNK_CHARACTERS, len(items) - 1))
        data.extend(map(_byte, items[start:end].split(",")))
        start = end + 1
    return bytes(data)


@lru_cache(maxsize=4096)
def _byte(item: str) -> int:
    if found := _ITEM.fullmatch(item.strip()):
        sign, octal, other = found.groups()
        number = int(sign + octal, 8) if octal else int(sign + other, 0)
        if -128 <= number <= 255:
            return number & 0xFF
    raise ValueError(f"holds {item.strip()[:30]!r}, which is not a byte")
