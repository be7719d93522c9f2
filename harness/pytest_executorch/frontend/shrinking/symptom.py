"""What it takes for two failures to be the same one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...errors import ConfigError, failure_stage
from ...report.failure import exception_for
from ...verify.criteria import DEFAULT_SQNR_DB
from ...verify.verdict import Verdict

_OPERATOR = re.compile(r"\b(?:aten|cortex_m|dim_order_ops|quantized_decomposed)(?:::|\.)\w+")
_NAMED = re.compile(r"\b\w+::\w+")
_COUNT = re.compile(r"^  (\S+): expected (\d+), found (\d+)", re.MULTILINE)
_WORDS = 8
_TOO_FEW = (
    "the program has fewer calls than ops asks for, and so would any part of it. To find an "
    'operator that stayed in float, shrink with float_ops="forbid" instead.'
)


@dataclass(frozen=True)
class Symptom:
    stage: str
    cause: str  # Its words, without the names and figures that change with the model.
    operators: tuple[str, ...]  # Those that are blamed, without their overloads.
    message: str
    criteria: Mapping[str, Any] = field(default_factory=dict)  # What a piece is judged by.

    @property
    def blames_a_pass(self) -> bool:
        return "before_quantize" in self.cause

    def is_shown_by(self, other: "Symptom") -> bool:
        """Of several blamed operators, any will do."""
        return (
            (other.stage, other.cause) == (self.stage, self.cause)
            and bool(other.operators) == bool(self.operators)
            and set(other.operators) <= set(self.operators)
        )


def symptom_of(verdict: Verdict, given: Mapping[str, Any]) -> Symptom | None:
    """None if the model is not at fault. `given` are the options that it was checked with."""
    error = exception_for(verdict)
    if (stage := failure_stage(error)) is None:
        return None
    message = str(error)
    # A limit for one stage must not fail a piece before it gets to a later one.
    floor = given.get("min_sqnr_db", DEFAULT_SQNR_DB) if stage == "quantize" else None
    criteria: dict[str, Any] = {"min_sqnr_db": floor}
    if stage == "compile":
        cause, operators = _compile_error(message)
    elif verdict.error:
        cause = _gist(message)
        blamed = re.search(r"instruction \d+ of \d+, (\S+)", message)
        operators = _NAMED.findall(blamed[1] if blamed else message.partition("\n")[0])
    elif stage == "audit":
        cause, operators = _audit(verdict.findings[0].cause or "", given, criteria)
    elif stage == "quantize":
        first = verdict.findings[0]
        cause, operators = first.operator or _gist(first.cause or "", 2 * _WORDS), []
    else:
        assert verdict.case
        last = verdict.findings[-1]
        cause, operators = _gist(last.cause or ""), [last.operator] if last.operator else []
        if last.instruction is not None:
            operators = [verdict.case.method.instructions[last.instruction].name.partition(".")[0]]
        if last.comparison and (last.comparison.problem or "").startswith("to one side"):
            criteria["qtol"] = 0  # Alone, the operator is one step off, which would pass.
    return Symptom(stage, cause, tuple(dict.fromkeys(operators)), message, criteria)


def require_shrinkable(symptom: Symptom) -> None:
    if symptom.criteria.get("ops") == {}:
        raise ConfigError(_TOO_FEW)


def _compile_error(message: str) -> tuple[str, list[str]]:
    """The step and the pass, the error's type and words, and the line that raised it."""
    heading, _, rest = message.partition("\n  cause: ")
    cause, _, rest = rest.partition("\n  raised at ")
    if not cause:
        return _gist(heading, _WORDS // 2), []
    place = rest.partition("\n")[0]
    place = "" if place.startswith("<") else place  # Generated code has a new name each time.
    operators = [name.replace(".", "::") for name in _OPERATOR.findall(cause)]
    return f"{heading}: {_gist(cause, _WORDS // 2)}, at {place}", operators


def _audit(
    problem: str, given: Mapping[str, Any], criteria: dict[str, Any]
) -> tuple[str, list[str]]:
    """Adds to `criteria` the one that is broken."""
    cause = _gist(problem, _WORDS // 2)
    if counts := _COUNT.findall(problem):
        criteria["ops"] = {n: int(wanted) for n, wanted, got in counts if int(got) > int(wanted)}
        return cause, list(criteria["ops"])
    if problem.startswith("float_ops"):
        criteria["float_ops"] = given["float_ops"]
    listed = re.findall(r"^  (\w+::\w+)|instruction \d+ of \d+, (\w+::\w+)", problem, re.MULTILINE)
    return cause, ["".join(names) for names in listed]


def _gist(text: str, count: int = _WORDS) -> str:
    """The first plain words of the first line. The outputs' names are not among them."""
    words = (word.rstrip(":,.") for word in text.partition("\n")[0].split())
    return " ".join([word for word in words if word.isalpha() and word != "output"][:count])
