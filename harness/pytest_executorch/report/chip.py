"""The figures on the chip, in words."""

from collections.abc import Iterator

from ..measure.table import Metrics
from ..text import figure, listed

HEADINGS = ("Flash", "RAM", "Instructions", "ms")
LEGEND = "Flash to ms are for the chip, with ExecuTorch's own kernels. ~ marks an estimate."

_WORDS = {
    "on_chip_flash_bytes": "bytes of flash",
    "on_chip_ram_bytes": "bytes of RAM",
    "on_chip_instructions": "instructions",
    "on_chip_milliseconds": "ms",
}
_OPERATORS_NAMED = 6


def marked(value: float | None, is_estimated: bool) -> str:
    text = f"{value:,.0f}" if isinstance(value, float) and value >= 1000 else figure(value)
    return f"~{text}" if is_estimated and value is not None else text


def cells(metrics: Metrics) -> list[str]:
    """Under HEADINGS."""
    return [marked(getattr(metrics, name), name in metrics.on_chip_estimated) for name in _WORDS]


def brief(metrics: Metrics) -> str:
    pairs = zip(cells(metrics), _WORDS.values(), strict=True)
    return ", ".join(f"{cell} {words}" for cell, words in pairs if cell != figure(None))


def sentences(metrics: Metrics) -> Iterator[str]:
    if metrics.on_chip_instructions is None:
        return
    parts = {"estimated": list[str](), "measured": list[str]()}
    for name, words in _WORDS.items():
        if (value := getattr(metrics, name)) is not None:
            how = "estimated" if name in metrics.on_chip_estimated else "measured"
            parts[how].append(f"{marked(value, False)} {words}")
    said = (f"{', '.join(figures)} ({how})" for how, figures in parts.items() if figures)
    yield f"On the chip, with ExecuTorch's kernels: {'; '.join(said)}."
    if metrics.on_chip_unmodelled:
        yield unmodelled(metrics.on_chip_unmodelled)


def unmodelled(operators: tuple[str, ...] | list[str]) -> str:
    names = listed(operators, _OPERATORS_NAMED)
    return f"There is no model of {names}, so the estimate takes an average operator for each."
