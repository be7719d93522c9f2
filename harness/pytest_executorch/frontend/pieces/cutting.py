"""Makes a smaller piece of a piece. What a removed operator gave becomes an input."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .piece import Call, Operation, Piece, Ref, names_in
from .values import captured


def cut(piece: Piece, operators: Collection[str]) -> Piece:
    """Only these operators, on the values that they were given in `piece`."""
    results = _with_what_follows(piece, operators)
    kept = results | _what_leads_to(piece, results)
    operations = [op for op in piece.operations if op.name in kept]
    outside = {op.name for op in piece.operations} - kept
    calls = _capture(piece, piece.calls, kept, outside)
    calibration = _capture(piece, piece.calibration, kept, outside)

    first, varying = calls[0], _varying(piece)
    needed = list(dict.fromkeys(name for op in operations for name in op.operands))
    numbers = {n: first[n] for n in needed if n in outside and not torch.is_tensor(first[n])}
    tensors = [name for name in needed if name not in kept and name not in numbers]
    inputs = [name for name in tensors if name in varying and name not in piece.constants]

    def given(before: Call, found: dict[str, Any]) -> Call:
        return {name: before[name] if name in before else captured(found[name]) for name in inputs}

    wanted = {name for op in piece.operations if op.name in outside for name in op.operands}
    wanted |= set(names_in(piece.outputs))
    return replace(
        piece,
        operations=[
            _sparing(op, set(inputs) & outside).with_operands(lambda r: numbers.get(r.name, r))
            for op in operations
        ],
        outputs=[Ref(s.name) for s in operations if s.name in wanted & results],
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
    op = next(op for op in piece.operations if op.name == name)
    return _joined(piece, {name: op.operands[0]})


def without_rounding(piece: Piece) -> Piece:
    """A converted piece whose activations stay float. Its weights stay as they were rounded."""
    operations = {op.name: op for op in piece.operations}
    sources: dict[str, str] = {}
    for op in piece.operations:
        before = operations.get(op.operands[0]) if op.role == "dequantize" else None
        if before and before.role == "quantize":
            sources[before.name] = sources[op.name] = before.operands[0]
    return _joined(piece, sources)


def with_last_outputs(piece: Piece) -> Piece:
    """Without the outputs that the piece itself reads."""
    read = {name for op in piece.operations for name in op.operands}
    last = [name for name in dict.fromkeys(names_in(piece.outputs)) if name not in read]
    return replace(piece, outputs=list(map(Ref, last)))


def neighbourhood(piece: Piece, operators: Collection[str]) -> set[str]:
    """With the operators that feed them, and those that they feed."""
    feeders = defaultdict[str, set[str]](set)  # Seen through the operations that do not count.
    found = set(operators)
    for op in piece.operations:
        feeding = {name for operand in op.operands for name in feeders[operand]}
        feeders[op.name] = {op.name} if op.role == "operator" else feeding
        if op.name in operators:
            found |= feeding
        elif op.role == "operator" and not feeding.isdisjoint(operators):
            found.add(op.name)
    return found


def _with_what_follows(piece: Piece, operators: Collection[str]) -> set[str]:
    """The items of their results, and the rounding that a converted model gives those."""
    kept, roles = set(operators), {op.name: op.role for op in piece.operations}
    after = {"item": ("operator", "item"), "quantize": ("operator", "item")}
    for op in piece.operations:
        if op.role in ("item", "quantize", "dequantize") and op.operands:
            source = op.operands[0]
            if source in kept and roles[source] in after.get(op.role, ("quantize",)):
                kept.add(op.name)
    return kept


def _what_leads_to(piece: Piece, kept: Collection[str]) -> set[str]:
    """The rounding of their operands, and the sizes that they read."""
    found, readers = set[str](), defaultdict[str, set[str]](set)
    for op in reversed(piece.operations):
        roles = readers[op.name]
        is_size = op.role == "size" and bool(piece.dynamic or not hasattr(op.target, "_schema"))
        if (
            (is_size and roles)
            or (op.role == "dequantize" and roles - {"quantize"})
            or (op.role == "quantize" and "dequantize" in roles)
        ):
            found.add(op.name)
        if op.name in kept or op.name in found:
            for operand in op.operands:
                readers[operand].add(op.role)
    return found


def _capture(
    piece: Piece, calls: Sequence[Call], kept: Collection[str], outside: Collection[str]
) -> list[dict[str, Any]]:
    """As the first kept reader finds them, since an operation before it may write to one."""
    found: list[dict[str, Any]] = [{} for _ in calls]

    def watch(number: int, op: Operation, known: dict[str, Any]) -> None:
        for name in op.operands if op.name in kept else ():
            if name in outside and name not in found[number]:
                found[number][name] = tree_map_only(torch.Tensor, torch.clone, known[name])

    piece.run(calls, watch)
    return found


def _varying(piece: Piece) -> set[str]:
    """What depends on an input, or on a buffer that is written."""
    written = (op.operands[0] for op in piece.operations if op.writes)
    varying = {*piece.inputs, *(name for name in written if name in piece.constants)}
    for op in piece.operations:
        if not varying.isdisjoint(op.operands):
            varying.add(op.name)
    return varying


def _sparing(op: Operation, new_inputs: Collection[str]) -> Operation:
    """A program that writes to its input is another kind of program."""
    if not op.writes or op.operands[0] not in new_inputs:
        return op
    space, name, overload = str(op.target).split(".")
    plain = getattr(getattr(torch.ops, space), name.removesuffix("_"), None)
    return replace(op, target=getattr(plain, overload, op.target))


def _joined(piece: Piece, sources: dict[str, str]) -> Piece:
    """Without the operations that are the keys, whose readers get the values instead."""

    def source(ref: Ref) -> Ref:
        return source(Ref(sources[ref.name])) if ref.name in sources else ref

    operations = [op.with_operands(source) for op in piece.operations if op.name not in sources]
    return _pruned(piece, operations, tree_map_only(Ref, source, list(piece.outputs)))


def _pruned(piece: Piece, operations: Iterable[Operation], outputs: list[Any]) -> Piece:
    live, kept = set(names_in(outputs)), list[Operation]()
    for op in reversed(list(operations)):
        if op.name in live or op.writes:
            live.update(op.operands)
            kept.insert(0, op)

    def used(values: Call) -> Call:
        return {name: value for name, value in values.items() if name in live}

    return replace(
        piece,
        operations=kept,
        outputs=outputs,
        constants=used(piece.constants),
        calls=list(map(used, piece.calls)),
        calibration=list(map(used, piece.calibration)),
    )
