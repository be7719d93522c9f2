"""The file of tests that must fail, each with its stage and cause."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import yaml

from ...config.document import read_document
from ...config.schema import Section, validate
from ...errors import ConfigError, fault_of, harmless
from ...fault import Fault, Kind
from ...files import ALREADY_CHECKED, write_atomically

PASSES = "passes"  # The stage of a test that passes although it is strictly expected to fail.
OTHER = "test"  # The stage of any failure that is not the harness's.
MAX_TESTS = 20_000

_MAX_CAUSE = 300
_INTRODUCTION = """\
# The known failures of pytest-executorch. --hil-update-known-failures rewrites this file.
# Each test has to fail at its stage, for its cause. Numbers in a cause may vary.
"""
_VARYING = re.compile(r"0x[\da-f]+|(?<![\w.-])-?\d[\d,.]*(e[-+]?\d+)?|(?<![\w.])/\S+|\bsteps?\b")


class KnownFailure(Section):
    stage: str
    cause: str
    note: str | None = None  # The user's own. It stays for as long as the failure does.

    @classmethod
    def of(cls, error: BaseException) -> "KnownFailure":
        fault = fault_of(error)
        if fault and fault.kind is Kind.BROKEN_RULE and (foretold := cls.by_rule(fault)):
            return foretold
        if fault is None:
            kind = ConfigError if isinstance(error, ConfigError) else type(error)
            stage, cause = OTHER, f"{kind.__name__}: " + str(error).strip().partition("\n")[0]
        else:
            is_silent = fault.kind is Kind.SILENT and fault.site.instruction is None
            joint = " " if is_silent or fault.stage in ("audit", "build") else ": "  # As in a list.
            stage, cause = fault.stage, joint.join(filter(None, (fault.summary, fault.cause)))
        return cls(stage=stage, cause=harmless(" ".join(cause.split()))[:_MAX_CAUSE])

    @classmethod
    def by_rule(cls, fault: Fault) -> "KnownFailure | None":
        """It is the same whether the rule foretold the fault, or the real kernel showed it."""
        if not fault.rule:
            return None
        return cls(stage="audit", cause=f"{fault.facts['ruled']} breaks the rule {fault.rule}")

    @classmethod
    def marked(cls, reason: str) -> "KnownFailure":
        return cls(stage=PASSES, cause=f"it is marked to fail: {' '.join(reason.split())}")

    def is_like(self, other: "KnownFailure") -> bool:
        mine, theirs = (_VARYING.sub("#", " ".join(one.cause.split())) for one in (self, other))
        if max(len(self.cause), len(other.cause)) == _MAX_CAUSE:  # Each was cut somewhere else.
            mine, theirs = mine[: _MAX_CAUSE // 2], theirs[: _MAX_CAUSE // 2]
        return (self.stage, mine) == (other.stage, theirs)

    def __str__(self) -> str:
        return f"stage '{self.stage}': {self.cause}"


class _Listing(Section):
    format: Literal["1"]
    tests: dict[str, KnownFailure] = {}


def load_known_failures(path: Path) -> dict[str, KnownFailure]:
    document = read_document(
        path, verbatim=("tests",), max_bytes=MAX_TESTS << 11, max_values=MAX_TESTS * 5
    )
    return validate(_Listing, document).tests


def save_known_failures(path: Path, tests: Mapping[str, KnownFailure]) -> None:
    if len(tests) > MAX_TESTS:
        raise ConfigError(f"{path} was left as it was: it can hold only {MAX_TESTS:,} failures")
    listed = {name: tests[name].model_dump(exclude_none=True) for name in sorted(tests)}
    body = yaml.safe_dump({"format": 1, "tests": listed}, sort_keys=False, width=1 << 20)
    write_atomically(path, _INTRODUCTION + body, ALREADY_CHECKED)
