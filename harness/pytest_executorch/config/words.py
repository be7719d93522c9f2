"""Lists and commands, which people write on one line as often as in YAML's own form."""

import re
import shlex
from typing import Annotated, Any

from pydantic import BeforeValidator

_SEVERAL_FLAGS = re.compile(r"^-[\w-]+\s|\s-\S")
_SUFFIX_AND_GAP = re.compile(r"(\.(?:a|c|cc|cpp|cxx|s|cfg|tcl))[,\s]+", re.IGNORECASE)

_CONTINUATION = re.compile(r"\\\r?\n")
# A URL's query may hold & and ; with no shell in mind.
_LITERAL = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<=://)[^\s'"]*[^\s'";&]""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"&&|\|\||[;&|<>`$]|^[A-Z_]+=")
_OPERATORS = ("&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1")


def separated_by(gap: str) -> BeforeValidator:
    """Splits one text at this pattern. The items of a list are taken as they are."""

    def split(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return [word.strip() for word in re.split(gap, value) if word.strip()]

    return BeforeValidator(split)


def split_files(value: Any) -> Any:
    """Only after a suffix, since a path may hold spaces and commas."""
    if not isinstance(value, str):
        return value
    return _SUFFIX_AND_GAP.sub("\\1\n", value.strip()).splitlines()


def split_flags(value: Any) -> Any:
    """As a shell does. What is one flag keeps its quotes and spaces, as in -I/my path."""
    if isinstance(value, str):
        value = [value.strip()] if value.strip() else []
    if not isinstance(value, list):
        return value
    flags: list[Any] = []
    for item in value:
        if item in ("-Wl", "-Wa", "-Wp"):
            raise ValueError(f"YAML splits a [list] at each comma, so put '{item},...' in quotes")
        words = _flags_in(item) if isinstance(item, str) and _SEVERAL_FLAGS.search(item) else ()
        flags += words if len(words) > 1 else [item]
    return flags


def _flags_in(text: str) -> list[str]:
    return [word.removesuffix(",") for word in shlex.split(_CONTINUATION.sub(" ", text))]


def split_command(value: Any) -> Any:
    """No shell runs it, so what only a shell understands would become its arguments."""
    found: list[Any] = []
    if isinstance(value, str):
        text = _CONTINUATION.sub(" ", value).strip()
        value, unquoted = shlex.split(text), _LITERAL.sub("_", text)
        if "\n" in unquoted:
            raise _needs_a_shell("a second line")
        found = _SHELL_SYNTAX.findall(unquoted)
    elif isinstance(value, list) and value:
        if re.match(r"[\w.]+\s", str(value[0])):
            raise _needs_a_shell("a list of commands, where one command's arguments belong,")
        found = [word for word in value if word in _OPERATORS and "-exec" not in value]
    if found and value[0] != "ssh":  # It hands its arguments to the other computer's shell.
        raise _needs_a_shell(f"'{found[0]}'")
    return value


def _needs_a_shell(what: str) -> ValueError:
    return ValueError(f"{what} needs a shell, and none is used: write sh -c '...'")


Arguments = Annotated[tuple[str, ...], BeforeValidator(split_command)]
