"""The order in which smaller pieces are tried."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from ...fault import Fault
from ..compiler.flows import CortexMFlow, EthosUFlow, PortableFlow
from ..pieces import shapes
from ..pieces.cutting import bypass, cut, with_last_outputs, without_rounding
from ..pieces.piece import Piece
from ..pieces.values import Value
from .guesses import guesses, halves
from .trials import Trials

Item = TypeVar("Item")

_DROPPED_OPTIONS = ("int8_io", "backend_config", "edge_config", "vela_ini", "explicit_layout")
_BOLD_SIZES = (shapes.SMALLEST, 4)


def first_cut(trials: Trials) -> bool:
    """False if not even the whole graph fails. That costs the most to compile, so it comes last."""

    def attempt(choices: Iterable[set[str]]) -> bool:
        return any(trials.attempt(partial(cut, trials.best, choice)) for choice in choices)

    attempt(guesses(trials.best, trials.fault))
    while attempt(halves(trials.best)):
        pass
    return trials.is_confirmed or trials.attempt(lambda: trials.best)


def fewer_operators(trials: Trials) -> None:
    def attempt(kept: list[str]) -> bool:
        return trials.attempt(partial(cut, trials.best, kept))

    def names() -> list[str]:
        return [op.name for op in trials.best.operators]

    fewest(names(), attempt, may_be_empty=False)
    # A cut parts the operators on either side, and a fault may need them joined.
    for name in names()[1:-1]:
        trials.attempt(partial(_bypassed, trials.best, name))
    if len(with_last_outputs(trials.best).outputs) < len(trials.best.outputs):
        trials.attempt(partial(with_last_outputs, trials.best))


def fewer_options(trials: Trials) -> None:
    def attempt(**changes: object) -> bool:
        return trials.attempt(lambda: replace(trials.best, **changes))  # type: ignore[arg-type]

    example, *samples = trials.best.calls
    fewest(samples, lambda kept: attempt(calls=[example, *kept]))
    fewest(trials.best.calibration, lambda kept: attempt(calibration=kept))
    if trials.best.dynamic:
        trials.attempt(partial(_static, trials.best))
    for shipped in (CortexMFlow, EthosUFlow, PortableFlow):
        if isinstance(trials.best.options["flow"], shipped):
            attempt(options={**trials.best.options, "flow": shipped.name})
    for name in _DROPPED_OPTIONS:
        if trials.best.options.get(name):
            trials.attempt(partial(trials.best.without_option, name))
    if _may_fail_in_float(trials.best, trials.fault):
        trials.attempt(partial(_in_float, trials.best))


def random_values(trials: Trials) -> None:
    piece = trials.best

    def attempt(still_captured: list[str]) -> bool:
        seeds = itertools.count()

        def redraw(name: str, value: Value) -> Value:
            seed = next(seeds)
            return value if name in still_captured else value.drawn(seed)

        return trials.attempt(partial(piece.with_values, redraw))

    fewest([*piece.inputs, *piece.constants], attempt)


def smaller_shapes(trials: Trials) -> None:
    def sizes(piece: Piece) -> object:
        return tuple(value.tensor.shape for _, value in piece.named_values())

    tried = {sizes(trials.best)}

    def attempt(piece: Piece) -> bool:
        is_new = sizes(piece) not in tried
        tried.add(sizes(piece))
        return is_new and trials.attempt(lambda: piece)

    any(attempt(shapes.smallest(trials.best, floor)) for floor in _BOLD_SIZES)
    for axes in shapes.groups(trials.best):
        while any(map(attempt, shapes.proposals(trials.best, axes))):
            pass


def fewest(
    items: Sequence[Item], attempt: Callable[[list[Item]], bool], may_be_empty: bool = True
) -> None:
    """Removes halves, then quarters and so on, until no single item can go."""
    if not items or (may_be_empty and attempt([])):
        return
    kept, tried = list(range(len(items))), set[tuple[int, ...]]()
    size = (len(kept) + 1) // 2
    while size:
        before = len(kept)
        for start in reversed(range(0, before, size)):
            rest = kept[:start] + kept[start + size :]
            if rest and tuple(rest) not in tried:
                tried.add(tuple(rest))
                kept = rest if attempt([items[index] for index in rest]) else kept
        is_progress = len(kept) < before
        size = 1 if size == 1 and is_progress else min(size // 2, (len(kept) + 1) // 2)


def _bypassed(piece: Piece, name: str) -> Piece | None:
    return shorter if shapes.runs(shorter := bypass(piece, name)) else None


def _static(piece: Piece) -> Piece:
    def sizes(number: int) -> list[object]:
        return [value.tensor.shape for value in piece.calls[number].values()]

    calls = [call for number, call in enumerate(piece.calls) if sizes(number) == sizes(0)]
    static = replace(piece, dynamic={}, calls=calls, calibration=())
    return cut(static, [op.name for op in static.operators])


def _may_fail_in_float(piece: Piece, fault: Fault) -> bool:
    """Worth trying, since ExecuTorch's Python runtime can run no program of the int8 flows."""
    return (
        fault.stage in ("device", "firmware")
        and piece.options["flow"] != "portable"
        and not any(name.startswith("cortex_m::") for name in fault.operators)
    )


def _in_float(piece: Piece) -> Piece:
    plain = replace(without_rounding(piece), calibration=())
    return plain.with_options(flow="portable").without_option("int8_io")
