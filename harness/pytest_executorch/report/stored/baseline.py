"""What a baseline holds. A released format: add fields with defaults, and rename none."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    create_model,
    field_validator,
    model_validator,
)

from ...cache import digest
from ...config.schema import Folded, Invalid, Name, Section, Size
from ...measure.table import GAUGES, Gauge
from ..layer_changes import LayerFigures, figures_of
from ..thresholds import Thresholds
from .schema import Check, Entry, Kind

FORMAT = 1


def _with_plain_spaces(text: str) -> str:
    return " ".join(text.split())


class _Call(Section):
    kind: Annotated[Kind, Folded] = "check"
    name: str | None = None
    flow: Name | None = None


def _field(gauge: Gauge) -> Any:
    kind: Any = Size if gauge.unit == "bytes" else NonNegativeInt if gauge.is_whole else FiniteFloat
    return kind | None, None


_GATED = {name: _field(gauge) for name, gauge in GAUGES.items()}


class Figures(create_model("Gated", __base__=_Call, **_GATED)):  # type: ignore[misc]
    """One check or run, as it is gated."""

    cost_unit: Name | None = None
    score_metric: str | None = None
    score_samples: NonNegativeInt | None = None
    # Never gated: they explain a change, and tell whether the program is the recorded one.
    shapes: Name | None = None
    image: Name | None = None  # A digest of a user's firmware and the program together.
    reference_rms: FiniteFloat | None = None
    on_chip_tables: Name | None = None
    calls: dict[str, NonNegativeInt] = Field(default_factory=dict)
    cost_by_operator: dict[str, NonNegativeInt] = Field(default_factory=dict)
    float_operators: tuple[str, ...] = ()
    layers: dict[str, LayerFigures] = Field(default_factory=dict)

    @classmethod
    def of(cls, check: Check, launcher: str) -> Self:
        metrics, every = check.metrics, check.figures
        figures = {name: every[name] for name in (*GAUGES, "score_metric", "score_samples")}
        if launcher == "fvp":  # An FVP models the NPU's timing, but not the CPU's.
            figures["cost"] = None
        if figures["cost"] is not None:
            figures |= {
                "cost_unit": metrics.cost_unit,
                "cost_by_operator": dict(sorted(metrics.cost_by_operator.items())),
            }
        return cls(
            kind=check.kind,
            name=check.name,
            flow=check.flow,
            shapes=check.shapes,
            image=check.application and digest(check.application, check.program)[:12],
            reference_rms=metrics.reference_rms,
            on_chip_tables=metrics.on_chip_tables,
            calls=dict(sorted(check.calls.items())),
            float_operators=tuple(sorted(found.place for found in check.float_operators)),
            layers=figures_of(check.layers, with_cost=bool(figures["cost"])),
            **figures,
        )


class Record(Section):
    """One test on one launcher and runtime."""

    target: Name
    launcher: Name
    runtime: Name
    toolchain: Annotated[str, AfterValidator(_with_plain_spaces)]
    firmware: Name = ""
    checks: tuple[Figures, ...]
    recorded: dict[str, int | FiniteFloat] = Field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            target=entry.target,
            launcher=entry.launcher,
            runtime=entry.runtime,
            toolchain=entry.toolchain,
            firmware=entry.firmware,
            checks=tuple(Figures.of(check, entry.launcher) for check in entry.checks),
            recorded={name: one.value for name, one in sorted(entry.recorded.items())},
        )

    @property
    def ran_on(self) -> tuple[str, str]:
        return self.launcher, self.runtime


class Baseline(Section):
    needs_end: bool = False  # The first key and the last: a file that is cut short has only one.
    format: int
    thresholds: Thresholds = Field(default_factory=Thresholds)
    tests: dict[str, tuple[Record, ...]] = Field(default_factory=dict)
    end: bool = False

    @field_validator("tests", mode="before")
    @classmethod
    def _require_lists(cls, tests: Any) -> Any:
        for nodeid, records in tests.items() if isinstance(tests, dict) else ():
            if not records or not isinstance(records, list | tuple):
                raise Invalid("expected a list of records, each beginning with '- '", nodeid)
        return tests

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        for nodeid, records in self.tests.items():
            for index, record in enumerate(records):
                if any(record.ran_on == earlier.ran_on for earlier in records[:index]):
                    cause = f"a second record for {record.launcher} and {record.runtime}; keep one"
                    raise Invalid(cause, "tests", nodeid, index)
        return self

    def tests_on(self, target: str) -> set[str]:
        """Those that have figures for the target."""
        return {
            nodeid
            for nodeid, records in self.tests.items()
            if any(one.target == target.lower() and (one.checks or one.recorded) for one in records)
        }

    def updated(self, entries: Iterable[Entry], without: Collection[str] = ()) -> Self:
        """Each entry replaces the record of its own launcher and runtime, and no other."""
        tests = {nodeid: kept for nodeid, kept in self.tests.items() if nodeid not in without}
        for entry in entries:
            if entry.checks or entry.recorded or entry.nodeid in tests:
                record = Record.of(entry)
                others = [r for r in tests.get(entry.nodeid, ()) if r.ran_on != record.ran_on]
                tests[entry.nodeid] = tuple(sorted([*others, record], key=lambda r: r.ran_on))
        return self.model_copy(update={"tests": dict(sorted(tests.items()))})
