"""The one table of metrics: each with its unit, and how much worse the gate lets it get."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args


@dataclass(frozen=True)
class Gauge:
    threshold: str
    unit: str = ""
    # Beside the program, what a figure depends on. It cannot be compared once that has changed.
    moves_with: tuple[Literal["firmware", "compiler"], ...] = ()
    is_higher_better: bool = False
    is_whole: bool = True
    is_velas: bool = False  # An estimate, for a program that was compiled here.
    follows_weights: bool = False  # A retraining moves it, so its default threshold is `auto`.
    like: str | None = None  # Its default is `auto` too, which is then that metric's threshold.


_IMAGE: tuple[Literal["firmware", "compiler"], ...] = ("firmware", "compiler")


@dataclass(frozen=True)
class Metrics:
    """None where a figure was not measured. Those with a Gauge are gated."""

    # As a product would ship it. Only those that were measured move with the image.
    on_chip_instructions: Annotated[int | None, Gauge("", "instructions", _IMAGE, like="cost")] = (
        None
    )
    on_chip_flash_bytes: Annotated[int | None, Gauge("", "bytes", _IMAGE, like="pte_bytes")] = None
    on_chip_ram_bytes: Annotated[int | None, Gauge("", "bytes", _IMAGE, like="peak_bytes")] = None
    on_chip_milliseconds: Annotated[
        float | None, Gauge("", "ms", _IMAGE, is_whole=False, like="cost")
    ] = None
    on_chip_estimated: tuple[str, ...] = ()  # Of those four, by their names here.
    on_chip_unmodelled: tuple[str, ...] = ()
    on_chip_tables: str | None = None
    error_steps: Annotated[
        float | None, Gauge("0", "steps", is_whole=False, follows_weights=True)
    ] = None
    # Of outputs that have no step. The last bits of their reference vary with the host's CPU.
    error_abs: Annotated[float | None, Gauge("0.00001", is_whole=False, follows_weights=True)] = (
        None
    )
    tolerance_used: float | None = None
    sqnr_db: Annotated[
        float | None,
        Gauge("0.5", "dB", is_higher_better=True, is_whole=False, follows_weights=True),
    ] = None
    # They tell the gate whether the model or its inputs have changed, and how rough the SQNR is.
    reference_rms: float | None = None
    compared_elements: int | None = None
    float_ops: Annotated[int | None, Gauge("0")] = None
    pte_bytes: Annotated[int | None, Gauge("1%", "bytes")] = None
    unread_bytes: Annotated[int | None, Gauge("off", "bytes")] = None  # A part of `pte_bytes`.
    planned_bytes: Annotated[int | None, Gauge("0", "bytes")] = None
    flash_bytes: Annotated[int | None, Gauge("1%", "bytes", _IMAGE)] = None
    ram_bytes: Annotated[int | None, Gauge("1%", "bytes", _IMAGE)] = None
    # Planned memory and the allocators' high-water marks. The ABI fixes every size in it.
    peak_bytes: Annotated[int | None, Gauge("1%", "bytes", ("firmware",))] = None
    stack_bytes: Annotated[int | None, Gauge("5%", "bytes", _IMAGE)] = None
    cost: Annotated[int | None, Gauge("2%", "", _IMAGE)] = None  # Of each method's first call.
    cost_unit: str | None = None
    cost_source: str | None = None
    cost_by_operator: dict[str, int] = field(default_factory=dict)
    npu_cycles: Annotated[int | None, Gauge("2%", "cycles")] = None
    cpu_ops: Annotated[int | None, Gauge("0")] = (
        None  # Kernel calls beside the Ethos-U's delegates.
    )
    vela_npu_ops: Annotated[int | None, Gauge("0", "operators", is_velas=True)] = None
    vela_sram_bytes: Annotated[int | None, Gauge("1%", "bytes", is_velas=True)] = None
    vela_dram_bytes: Annotated[int | None, Gauge("1%", "bytes", is_velas=True)] = None
    vela_flash_bytes: Annotated[int | None, Gauge("1%", "bytes", is_velas=True)] = None
    vela_cycles: Annotated[int | None, Gauge("2%", "cycles", is_velas=True)] = None


GAUGES: dict[str, Gauge] = {
    name: gauge
    for name, hint in Metrics.__annotations__.items()
    for gauge in get_args(hint)
    if isinstance(gauge, Gauge)
} | dict.fromkeys(
    ("score_float", "score_quantized", "score_device"),
    Gauge("1%", is_higher_better=True, is_whole=False),
)
