"""The file of tests that must fail, each with its stage and cause."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import yaml

from ...config.document import read_document
from ...config.schema import Section, validate
from ...errors import ConfigError, fault_of, harmless
from ...fault import Fault, Figure, Kind
from ...files import ALREADY_CHECKED, write_atomically
from .migrations import figures_in, with_one_name_for_firmware

PASSES = "passes"  # The stage of a test that passes although it is strictly expected to fail.
OTHER = "test"  # The stage of any failure that is not the harness's.
MAX_TESTS = 20_000

_MAX_CAUSE = 300
_HUGE = 1e30  # It stands for infinity.
_INTRODUCTION = """\
# The known failures of pytest-executorch. --hil-update-known-failures rewrites this file.
# Each test has to fail at its stage, for its cause, and with figures that are no worse.
"""
# How much worse a figure may get, as a share or an amount, and which way is worse. Another
# computer's torch rounds the references otherwise.
_MARGINS: dict[Figure, tuple[float, float, int]] = {
    "score": (0.01, 0, -1),
    "sqnr_db": (0, 0.5, -1),
    "error_steps": (0.1, 1, 1),
    "error_abs": (0.1, 1e-5, 1),
    "elements": (0.1, 2, 1),
    "calls": (0, 0, 1),
    "bytes": (0.01, 0, 1),
}
_VARYING = re.compile(r"0x[\da-f]+|(?<![\w.-])-?\d[\d,.]*(e[-+]?\d+)?|(?<![\w.])/\S+|\bsteps?\b")


class KnownFailure(Section):
    stage: str
    cause: str
    figures: dict[Figure, float] = {}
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
        cause = harmless(" ".join(cause.split()))[:_MAX_CAUSE]
        return cls(stage=stage, cause=cause, figures=_figures(fault) if fault else {})

    @classmethod
    def by_rule(cls, fault: Fault) -> "KnownFailure | None":
        """It is the same whether the rule foretold the fault, or the real kernel showed it."""
        if not fault.rule:
            return None
        cause = f"{fault.facts['ruled']} breaks the rule {fault.rule}"
        calls: dict[Figure, float] = {"calls": fault.figures.get("calls", 1)}
        return cls(stage="audit", cause=cause, figures=calls)

    @classmethod
    def marked(cls, reason: str) -> "KnownFailure":
        return cls(stage=PASSES, cause=f"it is marked to fail: {' '.join(reason.split())}")

    def is_like(self, other: "KnownFailure") -> bool:
        causes = (with_one_name_for_firmware(" ".join(one.cause.split())) for one in (self, other))
        mine, theirs = (_VARYING.sub("#", cause) for cause in causes)
        if max(len(self.cause), len(other.cause)) == _MAX_CAUSE:  # Each was cut somewhere else.
            mine, theirs = mine[: _MAX_CAUSE // 2], theirs[: _MAX_CAUSE // 2]
        return (self.stage, mine) == (other.stage, theirs)

    def worse_than(self, listed: "KnownFailure") -> str | None:
        """In words, the first figure that is."""
        for name, was in listed.figures.items():
            share, amount, sign = _MARGINS[name]
            now = self.figures.get(name, was)
            if sign * (now - was) > max(share * abs(was), amount):
                return f"{name} was {was:g}, and is now {now:g}"
        return None

    def __str__(self) -> str:
        return f"stage '{self.stage}': {self.cause}"


def _figures(fault: Fault) -> dict[Figure, float]:
    return {
        name: float(f"{max(min(value, _HUGE), -_HUGE):.7g}")
        for name, value in fault.figures.items()
    }


class _Listing(Section):
    format: Literal["1"]
    tests: dict[str, KnownFailure] = {}


def load_known_failures(path: Path) -> dict[str, KnownFailure]:
    document = read_document(
        path, verbatim=("tests",), max_bytes=MAX_TESTS << 11, max_values=MAX_TESTS * 10
    )
    return {
        name: one.model_copy(update={"figures": one.figures or figures_in(one.stage, one.cause)})
        for name, one in validate(_Listing, document).tests.items()
    }


def save_known_failures(path: Path, tests: Mapping[str, KnownFailure]) -> None:
    if len(tests) > MAX_TESTS:
        raise ConfigError(f"{path} was left as it was: it can hold only {MAX_TESTS:,} failures")
    listed = {name: tests[name].model_dump(exclude_defaults=True) for name in sorted(tests)}
    body = yaml.safe_dump({"format": 1, "tests": listed}, sort_keys=False, width=1 << 20)
    write_atomically(path, _INTRODUCTION + body, ALREADY_CHECKED)
