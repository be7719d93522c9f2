"""A failure as data. Code decides from its fields; its sentences are only ever shown."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple, Self, get_args

# A verdict's stages, and then the steps that may refuse a model before it gets one.
VerdictStage = Literal["quantize", "audit", "lower", "device", "accuracy"]
Stage = Literal[VerdictStage, "compile", "build", "firmware"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Figure = Literal["score", "sqnr_db", "error_steps", "error_abs", "elements", "calls", "bytes"]

_IDENTIFYING_FACTS = ("step", "pass", "error_type", "raised_at", "rule")


class Kind(StrEnum):
    """Bundles store these values."""

    OTHER = auto()
    RAISED = auto()  # By the compiler.
    FLOAT_EDGE = auto()  # An input or output that cannot be int8.
    FAULTY_PASS = auto()
    FROZEN_STATE = auto()
    LOST_WRITE = auto()  # To an input.
    LOW_SQNR = auto()
    BEYOND_ROUNDING = auto()
    CHANGED_ANSWERS = auto()
    FLOAT_INTO_INT8 = auto()
    WRONG_COUNTS = auto()
    NOT_DELEGATED = auto()
    FLOAT_COMPUTE = auto()
    BROKEN_RULE = auto()  # ExecuTorch's real kernel is known to fail this call.
    NO_KERNEL = auto()
    DOES_NOT_FIT = auto()
    TOOL_FAILED = auto()
    REFUSED = auto()
    CRASHED = auto()
    SILENT = auto()
    STACK_OVERFLOW = auto()
    STRAY_WRITE = auto()
    UNWRITTEN = auto()
    WRONG_RESULT = auto()
    BIASED = auto()
    WRONG_SERIALIZATION = auto()  # Every kernel is right, and the .pte is not the lowered graph.
    WRONG_STREAM = auto()  # Vela's commands, on the model of the NPU.
    UNREPEATABLE = auto()
    NO_CULPRIT = auto()  # The outputs are off, and no operator was found wrong.
    LOW_SCORE = auto()


@dataclass(frozen=True)
class Origin:
    """A place in the user's model. None where it is not known."""

    module: str | None = None  # As in named_modules(), so the model itself is "".
    module_type: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def source(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file else None

    def is_within(self, modules: Collection[str]) -> bool:
        """Whether its module is one of these, or a part of one."""
        path = self.module
        return path is not None and any(
            f"{path}.".startswith(f"{one}.") or not one for one in modules
        )

    def __str__(self) -> str:
        owner = self.module_type and f"{self.module_type}.forward"
        owner = f"module '{self.module}' ({self.module_type})" if self.module else owner
        return ", ".join(filter(None, (owner, self.source)))


@dataclass(frozen=True)
class Site:
    method: str | None = None
    instruction: int | None = None
    operator: str | None = None
    origin: Origin | None = None
    sample: int | None = None  # Its position among the case's calls.
    output: str | None = None


class FaultKey(NamedTuple):
    """What stays the same while a model is cut down around its fault."""

    stage: Stage
    kind: Kind
    facts: tuple[object, ...]
    operators: frozenset[str]

    def is_shown_by(self, other: "FaultKey") -> bool:
        """Of several blamed operators, any will do."""
        is_alike = other[:-1] == self[:-1] and bool(other.operators) == bool(self.operators)
        return is_alike and other.operators <= self.operators


@dataclass(frozen=True)
class Fault:
    stage: Stage
    kind: Kind
    summary: str  # One line.
    details: tuple[str, ...] = ()  # The evidence.
    hints: tuple[str, ...] = ()
    sites: tuple[Site, ...] = ()  # The one that is blamed comes first.
    device: str | None = None  # The target that showed it. None if it took no device.
    cause: str = ""  # What tells it from others of its summary, in a file of known failures.
    facts: Mapping[str, Any] = field(default_factory=dict)  # Plain values, as JSON holds them.
    # How bad it is, so that a known failure excuses nothing worse.
    figures: Mapping[Figure, float] = field(default_factory=dict)

    @classmethod
    def of_text(cls, stage: Stage, kind: Kind, text: str, **others: Any) -> Self:
        summary, *details = text.split("\n")
        return cls(stage, kind, summary, tuple(details), **others)

    @property
    def site(self) -> Site:
        return self.sites[0] if self.sites else Site()

    @property
    def operators(self) -> list[str]:
        """Those that are blamed, without their overloads."""
        names = (site.operator.partition(".")[0] for site in self.sites if site.operator)
        return list(dict.fromkeys(names))

    @property
    def rule(self) -> str | None:
        """The rule about ExecuTorch's kernels that foretold it, or that explains it."""
        return self.facts.get("rule")

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Those that it may show at. For a rule's, that depends on whether the kernel ran."""
        return ("audit", "firmware", "device") if self.rule else (self.stage,)

    @property
    def key(self) -> FaultKey:
        facts = tuple(map(self.facts.get, _IDENTIFYING_FACTS))
        return FaultKey(self.stage, self.kind, facts, frozenset(self.operators))

    def with_hints(self, *hints: str | None) -> Self:
        return replace(self, hints=(*self.hints, *filter(None, hints)))

    def __str__(self) -> str:
        return "\n".join((self.summary, *self.details, *self.hints))
