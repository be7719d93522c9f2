"""Renders generated C and linker scripts. Text from a program is escaped on its way in."""

import re
from functools import cache
from pathlib import Path

import jinja2

_BYTES_A_LINE = 64


def c_name(operator: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", operator)


def c_string(text: str) -> str:
    plain = re.compile(rb"[\w:. -]")
    characters = (
        chr(byte) if plain.match(bytes([byte])) else f"\\{byte:03o}" for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def c_binary(data: bytes) -> str:
    rows = (data[at : at + _BYTES_A_LINE].hex("x") for at in range(0, len(data), _BYTES_A_LINE))
    return "\n".join(f'"x{row}"' for row in rows).replace("x", "\\x")


@cache
def _template(path: Path) -> jinja2.Template:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.filters.update(c_name=c_name, c_string=c_string, c_binary=c_binary)
    return environment.from_string(path.read_text(encoding="utf-8"))


def render(template: Path, **values: object) -> str:
    return _template(template).render(values)
