"""Field types for configuration files, and validation that points at a line."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ..errors import suggestion
from .document import Document, DocumentError, Key
from .sizes import parse_integer, parse_rate, parse_size


class Invalid(ValueError):
    """Raised by a validator. `key` leads from the validated object to the value at fault."""

    def __init__(self, cause: str, *key: str | int) -> None:
        super().__init__(cause)
        self.key: Key = key


Size = Annotated[int, BeforeValidator(parse_size)]
Integer = Annotated[int, BeforeValidator(parse_integer)]
Rate = Annotated[int, BeforeValidator(parse_rate)]
Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, Folded]


class Section(BaseModel):
    """A frozen part of a configuration file. An unknown key is an error, unless it begins x-."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {key: value for key, value in data.items() if not str(key).startswith("x-")}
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
        raise DocumentError(*problems[:5]) from None


def _describe(problem: ErrorDetails, document: Document) -> tuple[str, str]:
    key: Key = problem["loc"]
    raised = problem.get("ctx", {}).get("error")
    if isinstance(raised, Invalid):
        return document.place((*key, *raised.key)), str(raised)
    name = ".".join(part for part in key if isinstance(part, str))
    if problem["type"] == "missing":
        cause = f"'{name}' is missing"
    elif raised is not None:
        cause = f"{name}: {raised}" if name else str(raised)
    else:
        given = f", not '{problem['input']}'" if isinstance(problem["input"], str) else ""
        cause = f"{name}: {problem['msg'].replace('Input should', 'should')}{given}"
    return document.place(key), cause
