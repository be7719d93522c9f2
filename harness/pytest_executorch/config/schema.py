"""Field types for configuration files, and validation that points at a line."""

import difflib
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ..errors import ConfigError
from .document import Document, Key

_SIZE = re.compile(r"(?:(0x[0-9a-f]+)|(\d+(?:\.\d+)?)\s*(?:([kmg])(?:i?b)?|b|bytes)?)")


class Invalid(ValueError):
    """Raised by a validator. `key` leads from the validated object to the value at fault."""

    def __init__(self, cause: str, *key: str | int) -> None:
        super().__init__(cause)
        self.key: Key = key


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Known: {', '.join(choices)}."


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


def _fold(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Size = Annotated[int, BeforeValidator(parse_size)]
Folded = BeforeValidator(_fold)
Name = Annotated[str, Folded]
OneOrMany = BeforeValidator(_as_list)


class Section(BaseModel):
    """A frozen part of a configuration file. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise Invalid(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}", key)
        return {key: value for key, value in data.items() if value is not None}


SectionT = TypeVar("SectionT", bound=Section)


def validate(model: type[SectionT], document: Document) -> SectionT:
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        problems = [_describe(problem, document) for problem in error.errors()]
        raise ConfigError("\n".join(problems[:5])) from None


def _describe(problem: ErrorDetails, document: Document) -> str:
    key: Key = problem["loc"]
    raised = problem.get("ctx", {}).get("error")
    if isinstance(raised, Invalid):
        return f"{document.place((*key, *raised.key))}: {raised}"
    name = ".".join(part for part in key if isinstance(part, str))
    if problem["type"] == "missing":
        cause = f"'{name}' is missing"
    elif raised is not None:
        cause = f"{name}: {raised}" if name else str(raised)
    else:
        given = f", not '{problem['input']}'" if isinstance(problem["input"], str) else ""
        cause = f"{name}: {problem['msg'].replace('Input should', 'should')}{given}"
    return f"{document.place(key)}: {cause}"
