"""Makes a smaller piece of a piece. What a removed operator gave becomes an input."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .piece import Call, Piece, Ref, Step, names_in
from .values import captured


def cut(piece: Piece, operators: Collection[str]) -> Piece:
    """Only these operators, on the values that they were given in `piece`."""
    results = _with_what_follows(piece, operators)
    kept = results | _what_leads_to(piece, results)
    steps = [step for step in piece.steps if step.name in kept]
    outside = {step.name for step in piece.steps} - kept
    calls = _capture(piece, piece.calls, kept, outside)
    calibration = _capture(piece, piece.calibration, kept, outside)

    first, varying = calls[0], _varying(piece)
    needed = list(dict.fromkeys(name for step in steps for name in step.operands))
    numbers = {n: first[n] for n in needed if n in outside and not torch.is_tensor(first[n])}
    tensors = [name for name in needed if name not in kept and name not in numbers]
    inputs = [name for name in tensors if name in varying and name not in piece.constants]

    def given(before: Call, found: dict[str, Any]) -> Call:
        return {name: before[name] if name in before else captured(found[name]) for name in inputs}

    wanted = {name for step in piece.steps if step.name in outside for name in step.operands}
    wanted |= set(names_in(piece.outputs))
    return replace(
        piece,
        steps=[
            _sparing(step, set(inputs) & outside).with_operands(lambda r: numbers.get(r.name, r))
            for step in steps
        ],
        outputs=[Ref(s.name) for s in steps if s.name in wanted & results],
        constants={
            name: piece.constants.get(name) or captured(first[name])
            for name in tensors
            if name not in inputs
        },
        calls=list(map(given, piece.calls, calls)),
        calibration=list(map(given, piece.calibration, calibration)),
    )


def bypass(piece: Piece, name: str) -> Piece:
    """Without one operator: its readers get its first operand in place of its result."""
    step = next(step for step in piece.steps if step.name == name)
    return _joined(piece, {name: step.operands[0]})


def without_rounding(piece: Piece) -> Piece:
    """A converted piece whose activations stay float. Its weights stay as they were rounded."""
    steps = {step.name: step for step in piece.steps}
    sources: dict[str, str] = {}
    for step in piece.steps:
        before = steps.get(step.operands[0]) if step.role == "dequantize" else None
        if before and before.role == "quantize":
            sources[before.name] = sources[step.name] = before.operands[0]
    return _joined(piece, sources)


def with_last_outputs(piece: Piece) -> Piece:
    """Without the outputs that the piece itself reads."""
    read = {name for step in piece.steps for name in step.operands}
    last = [name for name in dict.fromkeys(names_in(piece.outputs)) if name not in read]
    return replace(piece, outputs=list(map(Ref, last)))


def neighbourhood(piece: Piece, operators: Collection[str]) -> set[str]:
    """With the operators that feed them, and those that they feed."""
    feeders: dict[str, set[str]] = defaultdict(set)  # Seen through the steps that do not count.
    found = set(operators)
    for step in piece.steps:
        feeding = {name for operand in step.operands for name in feeders[operand]}
        feeders[step.name] = {step.name} if step.role == "operator" else feeding
        if step.name in operators:
            found |= feeding
        elif step.role == "operator" and not feeding.isdisjoint(operators):
            found.add(step.name)
    return found


def _with_what_follows(piece: Piece, operators: Collection[str]) -> set[str]:
    """The items of their results, and the rounding that a converted model gives those."""
    kept, roles = set(operators), {step.name: step.role for step in piece.steps}
    after = {"item": ("operator", "item"), "quantize": ("operator", "item")}
    for step in piece.steps:
        if step.role in ("item", "quantize", "dequantize") and step.operands:
            source = step.operands[0]
            if source in kept and roles[source] in after.get(step.role, ("quantize",)):
                kept.add(step.name)
    return kept


def _what_leads_to(piece: Piece, kept: Collection[str]) -> set[str]:
    """The rounding of their operands, and the sizes that they read."""
    found, readers = set[str](), defaultdict[str, set[str]](set)
    for step in reversed(piece.steps):
        roles = readers[step.name]
        is_size = step.role == "size" and bool(piece.dynamic or not hasattr(step.target, "_schema"))
        if (
            (is_size and roles)
            or (step.role == "dequantize" and roles - {"quantize"})
            or (step.role == "quantize" and "dequantize" in roles)
        ):
            found.add(step.name)
        if step.name in kept or step.name in found:
            for operand in step.operands:
                readers[operand].add(step.role)
    return found


def _capture(
    piece: Piece, calls: Sequence[Call], kept: Collection[str], outside: Collection[str]
) -> list[dict[str, Any]]:
    """As the first kept reader finds them, since a step in between may have written to one."""
    found: list[dict[str, Any]] = [{} for _ in calls]

    def watch(number: int, step: Step, known: dict[str, Any]) -> None:
        for name in step.operands if step.name in kept else ():
            if name in outside and name not in found[number]:
                found[number][name] = tree_map_only(torch.Tensor, torch.clone, known[name])

    piece.run(calls, watch)
    return found


def _varying(piece: Piece) -> set[str]:
    """What depends on an input, or on a buffer that is written."""
    written = (step.operands[0] for step in piece.steps if step.writes)
    varying = {*piece.inputs, *(name for name in written if name in piece.constants)}
    for step in piece.steps:
        if not varying.isdisjoint(step.operands):
            varying.add(step.name)
    return varying


def _sparing(step: Step, new_inputs: Collection[str]) -> Step:
    """A program that writes to its input is another kind of program."""
    if not step.writes or step.operands[0] not in new_inputs:
        return step
    space, name, overload = str(step.target).split(".")
    plain = getattr(getattr(torch.ops, space), name.removesuffix("_"), None)
    return replace(step, target=getattr(plain, overload, step.target))


def _joined(piece: Piece, sources: dict[str, str]) -> Piece:
    """Without the steps that are the keys, whose readers get the values instead."""

    def source(ref: Ref) -> Ref:
        return source(Ref(sources[ref.name])) if ref.name in sources else ref

    steps = [step.with_operands(source) for step in piece.steps if step.name not in sources]
    return _pruned(piece, steps, tree_map_only(Ref, source, list(piece.outputs)))


def _pruned(piece: Piece, steps: Iterable[Step], outputs: list[Any]) -> Piece:
    live, kept = set(names_in(outputs)), list[Step]()
    for step in reversed(list(steps)):
        if step.name in live or step.writes:
            live.update(step.operands)
            kept.insert(0, step)

    def used(values: Call) -> Call:
        return {name: value for name, value in values.items() if name in live}

    return replace(
        piece,
        steps=kept,
        outputs=outputs,
        constants=used(piece.constants),
        calls=list(map(used, piece.calls)),
        calibration=list(map(used, piece.calibration)),
    )
