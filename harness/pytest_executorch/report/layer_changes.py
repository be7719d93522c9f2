"""Finds the layers behind a metric that moved."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from pydantic import NonNegativeInt

from ..config.schema import Section, Size
from ..measure.layers import Layer

_FIGURES = {
    "on_chip_instructions": "on_chip",
    "on_chip_milliseconds": "on_chip",
    "on_chip_flash_bytes": "weight_bytes",
    "on_chip_ram_bytes": "live_bytes",
    "cost": "cost",
    "pte_bytes": "weight_bytes",
    "planned_bytes": "live_bytes",
    "peak_bytes": "live_bytes",
}
_UNITS = {
    "on_chip": " instructions",
    "cost": "",
    "weight_bytes": " bytes of weights",
    "live_bytes": " bytes alive",
}
_NOISE = 100  # A cost that moved by less than one part in so many of the largest move.


class LayerFigures(Section):
    """One layer in a baseline. Never gated: it explains a change."""

    on_chip: NonNegativeInt = 0
    cost: NonNegativeInt = 0
    live_bytes: Size = 0
    weight_bytes: Size = 0


class _Side(NamedTuple):
    key: str
    figures: LayerFigures


_Match = tuple[_Side | None, _Side | None]


def keyed(layers: Sequence[Layer]) -> dict[str, Layer]:
    """By a name that outlasts an edit elsewhere, so with no index and no line in it."""
    seen, found = Counter[str](), {}
    for layer in layers:
        method = "" if layer.method == "forward" else f"{layer.method}/"
        name = f"{method}{layer.module or ''} {layer.short_operator}".strip()
        seen[name] += 1
        found[name if seen[name] == 1 else f"{name} ({seen[name]})"] = layer
    return found


def figures_of(layers: Sequence[Layer], with_cost: bool = True) -> dict[str, LayerFigures]:
    return {
        key: LayerFigures(
            cost=(layer.cost or 0) * with_cost,
            on_chip=layer.on_chip_instructions or 0,
            live_bytes=layer.live_bytes,
            weight_bytes=layer.weight_bytes,
        )
        for key, layer in keyed(layers).items()
    }


def changed_layers(
    metric: str,
    before: Mapping[str, LayerFigures],
    now: Mapping[str, LayerFigures],
    layers: Sequence[Layer],
) -> list[str]:
    """The one that matters most first. There are none if either side recorded no layers."""
    figure = _FIGURES.get(metric)
    if not (figure and before and now):
        return []
    names, rows = keyed(layers), []
    for old, new in _matched(before, now):
        was, has = (getattr(side.figures, figure) if side else 0 for side in (old, new))
        name = f"{names[new.key]}{'' if old else ', new'}" if new else f"{old and old.key}, gone"
        if was != has:
            rows.append((name, was, has))
    if figure == "live_bytes":  # Only the peak decides how much is planned.
        rows.sort(key=lambda row: -max(row[1:]))
    else:
        rows.sort(key=lambda row: (-abs(row[2] - row[1]), row[1] - row[2]))
    least = abs(rows[0][2] - rows[0][1]) / _NOISE if rows and figure in ("cost", "on_chip") else 0
    return [
        f"{name}: {was:,} -> {has:,}{_UNITS[figure]} ({has - was:+,})"
        for name, was, has in rows
        if abs(has - was) >= least
    ]


def outline(layers: Mapping[str, LayerFigures]) -> list[tuple[str, tuple[int, int]]]:
    """Each layer's operator and sizes, which neither a module's name nor the firmware decides."""
    return [(_operator(key), _sizes(_Side(key, one))) for key, one in layers.items()]


def _matched(before: Mapping[str, LayerFigures], now: Mapping[str, LayerFigures]) -> list[_Match]:
    """A module put into an nn.Sequential renames all after it, so sizes count as well as names."""
    rounds: list[Callable[[_Side], Hashable]] = [
        lambda side: (side.key, _sizes(side)),
        lambda side: (_operator(side.key), _sizes(side)),
        lambda side: side.key,
    ]
    old, new = ({key: _Side(key, one) for key, one in side.items()} for side in (before, now))
    matches: list[_Match] = []
    for identity in rounds:
        waiting = defaultdict[Hashable, deque[str]](deque)
        for side in old.values():
            waiting[identity(side)].append(side.key)
        for side in list(new.values()):
            if same := waiting[identity(side)]:
                matches.append((old.pop(same.popleft()), new.pop(side.key)))
    return [
        *matches,
        *((None, one) for one in new.values()),
        *((one, None) for one in old.values()),
    ]


def _sizes(side: _Side) -> tuple[int, int]:
    return side.figures.live_bytes, side.figures.weight_bytes


def _operator(key: str) -> str:
    return (key.rpartition(" (")[0] if key.endswith(")") else key).rpartition(" ")[2]
