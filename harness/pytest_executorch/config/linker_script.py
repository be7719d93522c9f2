"""Reads a chip's memory from a GNU linker script: its regions, and what goes into which."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import ConfigError
from ..files import cannot
from .document import decode
from .linker_expressions import Expression, Value

MAX_BYTES = 1 << 20

_MOST_FILES = 64
_COMMENT = re.compile(
    r"/\*.*?\*/|//[^\n]*|^[ \t]*#[ \t]*(?:line|\d)[^\n]*", re.DOTALL | re.MULTILINE
)
_TOKEN = re.compile(r'"[^"\n]*"|[\w.$]+|<<|>>|[=!<>]=|&&|\|\||\S')
_INCLUDE = re.compile(r'\bINCLUDE\s+(?:"([^"\n]+)"|([^\s;]+))')
_MISSING = "\0"  # It stands before the name of an included file that was not found.
_KEYS = {
    "ORIGIN": "ORIGIN",
    "ORG": "ORIGIN",
    "O": "ORIGIN",
    "LENGTH": "LENGTH",
    "LEN": "LENGTH",
    "L": "LENGTH",
}
_PREPROCESS = "It needs the C preprocessor: give the script that your build makes of it."
_OTHER_LINKERS = {
    r"\bdefine (symbol|region|memory)\b": "IAR's linker",
    r"\(\s*\+RO\b|\bLR_\w+": "Arm's own linker",
}


@dataclass(frozen=True)
class ScriptRegion:
    name: str
    attributes: str
    origin: int
    size: int


class LinkerScript:
    def __init__(self, path: Path, folders: Sequence[Path] = ()) -> None:
        """Included files are looked for beside it, and in `folders`."""
        self._folders, self._files, self._missing = [path.parent, *folders], 0, list[str]()
        self._values: dict[tuple[str, str | None], Value] = {}
        self._attributes: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._text = self._read(path)
        self._tokens = _TOKEN.findall(self._text)
        try:
            self._parse()
            self.regions = [
                ScriptRegion(
                    name, flags, self._lookup(name, "ORIGIN"), self._lookup(name, "LENGTH")
                )
                for name, flags in self._attributes.items()
            ]
            if not self.regions:
                raise ConfigError(self._why_no_memory())
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
        except (RecursionError, ArithmeticError, ValueError, TypeError):
            raise ConfigError(f"{path}: an expression is circular, or has no value") from None

    def region_of(self, *sections: str) -> str | None:
        """Where the first of these output sections that the script places will run."""
        tokens = self._tokens
        for section in sections:
            for start in (at for at, token in enumerate(tokens) if token == section):
                if tokens[start - 1] not in ("(", ",") and (name := self._placed(start)):
                    return name
        return None

    def _placed(self, start: int) -> str | None:
        tokens, depth = self._tokens, 0
        for at in range(start, len(tokens) - 2):
            depth += (tokens[at] == "{") - (tokens[at] == "}")
            if tokens[at] == "}" and depth <= 0:
                name = self._aliases.get(tokens[at + 2], tokens[at + 2])
                is_placed = depth == 0 and tokens[at + 1] == ">" and name in self._attributes
                return name if is_placed else None
        return None

    def _read(self, path: Path) -> str:
        self._files += 1
        with cannot(f"read {path}"):
            if not path.is_file() or path.stat().st_size > MAX_BYTES or self._files > _MOST_FILES:
                cause = (
                    "is not a file" if not path.is_file() else "is over 1 MiB, or includes itself"
                )
                raise ConfigError(f"{path} {cause}")
            data = path.read_bytes()
        # Vendors' comments are in any encoding, and all else is ASCII.
        text = (
            decode(data)
            if data[:2] in (b"\xff\xfe", b"\xfe\xff")
            else data.decode("utf-8-sig", "replace")
        )
        return _INCLUDE.sub(self._included, _COMMENT.sub(" ", text))

    def _included(self, found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if path := next((one / name for one in self._folders if (one / name).is_file()), None):
            return f"\n{self._read(path)}\n"
        self._missing.append(name)
        return f" {_MISSING} "

    def _parse(self) -> None:
        tokens, depth, at = self._tokens, 0, 0
        while at < len(tokens):
            token, following = tokens[at], tokens[at + 1 : at + 6]
            if token == "MEMORY" and following[:1] == ["{"]:
                at = self._parse_memory(at + 2)
            elif token == "REGION_ALIAS" and len(following) == 5:
                self._aliases[following[1].strip('"')] = following[3].strip('"')
            elif depth == 0 and following[:1] == ["="]:
                self._assign(token, at + 2)
            depth += (token == "{") - (token == "}")
            at += 1

    def _assign(self, name: str, start: int) -> None:
        """`x = DEFINED(x) ? x : 1` means the x that came before."""
        before = self._values.get((name, None))

        def lookup(other: str, function: str | None) -> int:
            if other == name and function == "DEFINED":
                return before is not None
            is_own = before and other == name and function is None
            return before() if before and is_own else self._lookup(other, function)

        with suppress(ConfigError):  # It matters only if a region's size depends on it.
            self._values[name, None] = cache(Expression(self._tokens, start, lookup).value)

    def _parse_memory(self, at: int) -> int:
        """Gives the position of the closing brace."""
        tokens = [*self._tokens, *[""] * 3]
        while tokens[at] != "}":
            if tokens[at] == _MISSING:
                raise ConfigError(self._why_no_memory())
            if tokens[at] == "#":
                raise ConfigError(_PREPROCESS)
            if tokens[at] in (",", ";"):
                at += 1
                continue
            colon = next((n for n in range(at, len(tokens)) if tokens[n] in (":", "}", "")), at)
            name, _, attributes = "".join(tokens[at:colon]).partition("(")
            if tokens[colon] != ":" or not name:
                raise ConfigError("its MEMORY block is cut short, or has a line that is no region")
            self._attributes[name], at = attributes.rstrip(")").lower(), colon + 1
            for wanted in ("ORIGIN", "LENGTH"):
                at += tokens[at] == ","
                if _KEYS.get(tokens[at].upper()) != wanted or tokens[at + 1] != "=":
                    raise ConfigError(f"the region {name} has no {wanted}")
                found = Expression(tokens, at + 2, self._lookup)
                self._values[name, wanted], at = cache(found.value), found.end
        return at

    def _lookup(self, name: str, function: str | None) -> int:
        if function == "DEFINED":
            return (name, None) in self._values
        if value := self._values.get(
            (self._aliases.get(name, name) if function else name, function)
        ):
            return value()
        if self._missing:
            raise ConfigError(f"'{name}' is not defined, and {self._why_no_memory()}")
        remedy = (
            _PREPROCESS
            if "#" in self._tokens
            else "Your build may give it with --defsym: put its value in a copy of the script."
        )
        raise ConfigError(
            f"a region's size or address needs '{name}', which it does not define. {remedy}"
        )

    def _why_no_memory(self) -> str:
        if self._missing:
            return (
                f"it includes {self._missing[0]}, which is not beside it. If your build generates "
                "that file, give its folder with --search."
            )
        for sign, linker in _OTHER_LINKERS.items():
            if re.search(sign, self._text):
                return f"it is for {linker}. Give the chip's script for GCC, which ends in .ld."
        return "it has no MEMORY block. Give the script that has, or the one that includes both."
