"""Reads only what a history needs of a report. Its layers are read only when asked for."""

from pathlib import Path
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from ...device.boards.events import BoardEvent
from ...errors import ConfigError
from ...measure.layers import Layer
from ...measure.table import GAUGES
from ..stored.folder import read_report, report_bytes
from ..stored.schema import FORMAT, GATE_STAGE

_SCORES = ("score_float", "score_quantized", "score_device")
_MEASURES = [name for name in GAUGES if name not in _SCORES]
METRICS = (*_MEASURES, *_SCORES)

Number = int | float | None
_Metrics: Any = msgspec.defstruct(
    "_Metrics",
    [
        *((name, Number, None) for name in _MEASURES),
        ("cost_unit", str | None, None),
        ("on_chip_estimated", tuple[str, ...], ()),
    ],
    gc=False,
)


class _Score(msgspec.Struct, gc=False):
    float: Number = None
    quantized: Number = None
    device: Number = None


class _Recorded(msgspec.Struct, gc=False):
    value: int | float
    better: str


class SlimCheck(msgspec.Struct, gc=False):
    name: str | None = None
    board: str | None = None
    program: str | None = None
    metrics: _Metrics = msgspec.field(default_factory=_Metrics)
    score: _Score | None = None
    layers: msgspec.Raw = msgspec.Raw(b"[]")

    @property
    def figures(self) -> tuple[Number, ...]:
        """In the order of METRICS."""
        score = msgspec.structs.astuple(self.score) if self.score else (None,) * len(_SCORES)
        return msgspec.structs.astuple(self.metrics)[: len(_MEASURES)] + score


class SlimEntry(msgspec.Struct, gc=False):
    nodeid: str
    target: str
    launcher: str
    runtime: str
    outcome: str
    stage: str | None = None
    toolchain: str = ""
    libraries: str = ""
    checks: list[SlimCheck] = []
    recorded: dict[str, _Recorded] = {}

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.nodeid, self.target, self.launcher, self.runtime

    @property
    def has_figures(self) -> bool:
        return self.outcome == "passed" or self.stage == GATE_STAGE


class SlimSource(msgspec.Struct):
    commit: str
    committed_at: int
    is_clean: bool


class SlimReport(msgspec.Struct):
    format: int
    tests: list[SlimEntry]
    versions: dict[str, str] = {}
    source: SlimSource | None = None
    started_at: float | None = None
    board_events: list[BoardEvent] = []


def read_slim(path: Path) -> SlimReport:
    try:
        report = msgspec.json.decode(report_bytes(path), type=SlimReport)
        if report.format == FORMAT:
            return report
    except (ValueError, RecursionError):
        pass
    # The whole reader names the cause, or takes what an editor has saved in another encoding.
    return msgspec.json.decode(read_report(path).model_dump_json(), type=SlimReport)


_LAYERS = TypeAdapter(list[Layer], config={"defer_build": True})


def layers_in(check: SlimCheck, path: Path) -> list[Layer]:
    try:
        return _LAYERS.validate_json(bytes(check.layers))
    except ValidationError:
        raise ConfigError(f"{path} is damaged: a check's layers cannot be read") from None
