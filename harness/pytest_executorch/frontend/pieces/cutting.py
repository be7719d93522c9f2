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
    operations = [operation for operation in piece.operations if operation.name in kept]
    outside = {operation.name for operation in piece.operations} - kept
    calls = _capture(piece, piece.calls, kept, outside)
    calibration = _capture(piece, piece.calibration, kept, outside)

    first, varying = calls[0], _varying(piece)
    needed = list(dict.fromkeys(name for operation in operations for name in operation.operands))
    numbers = {n: first[n] for n in needed if n in outside and not torch.is_tensor(first[n])}
    tensors = [name for name in needed if name not in kept and name not in numbers]
    inputs = [name for name in tensors if name in varying and name not in piece.constants]

    def given(before: Call, found: dict[str, Any]) -> Call:
        return {name: before[name] if name in before else captured(found[name]) for name in inputs}

    wanted = {
        name
        for operation in piece.operations
        if operation.name in outside
        for name in operation.operands
    }
    wanted |= set(names_in(piece.outputs))
    return replace(
        piece,
        operations=[
            _sparing(operation, set(inputs) & outside).with_operands(
                lambda r: numbers.get(r.name, r)
            )
            for operation in operations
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
    operation = next(operation for operation in piece.operations if operation.name == name)
    return _joined(piece, {name: operation.operands[0]})


def without_rounding(piece: Piece) -> Piece:
    """A converted piece whose activations stay float. Its weights stay as they were rounded."""
    operations = {operation.name: operation for operation in piece.operations}
    sources: dict[str, str] = {}
    for operation in piece.operations:
        before = operations.get(operation.operands[0]) if operation.role == "dequantize" else None
        if before and before.role == "quantize":
            sources[before.name] = sources[operation.name] = before.operands[0]
    return _joined(piece, sources)


def with_last_outputs(piece: Piece) -> Piece:
    """Without the outputs that the piece itself reads."""
    read = {name for operation in piece.operations for name in operation.operands}
    last = [name for name in dict.fromkeys(names_in(piece.outputs)) if name not in read]
    return replace(piece, outputs=list(map(Ref, last)))


def neighbourhood(piece: Piece, operators: Collection[str]) -> set[str]:
    """With the operators that feed them, and those that they feed."""
    feeders: dict[str, set[str]] = defaultdict(
        set
    )  # Seen through the operations that do not count.
    found = set(operators)
    for operation in piece.operations:
        feeding = {name for operand in operation.operands for name in feeders[operand]}
        feeders[operation.name] = {operation.name} if operation.role == "operator" else feeding
        if operation.name in operators:
            found |= feeding
        elif operation.role == "operator" and not feeding.isdisjoint(operators):
            found.add(operation.name)
    return found


def _with_what_follows(piece: Piece, operators: Collection[str]) -> set[str]:
    """The items of their results, and the rounding that a converted model gives those."""
    kept, roles = set(operators), {operation.name: operation.role for operation in piece.operations}
    after = {"item": ("operator", "item"), "quantize": ("operator", "item")}
    for operation in piece.operations:
        if operation.role in ("item", "quantize", "dequantize") and operation.operands:
            source = operation.operands[0]
            if source in kept and roles[source] in after.get(operation.role, ("quantize",)):
                kept.add(operation.name)
    return kept


def _what_leads_to(piece: Piece, kept: Collection[str]) -> set[str]:
    """The rounding of their operands, and the sizes that they read."""
    found, readers = set[str](), defaultdict[str, set[str]](set)
    for operation in reversed(piece.operations):
        roles = readers[operation.name]
        is_size = operation.role == "size" and bool(
            piece.dynamic or not hasattr(operation.target, "_schema")
        )
        if (
            (is_size and roles)
            or (operation.role == "dequantize" and roles - {"quantize"})
            or (operation.role == "quantize" and "dequantize" in roles)
        ):
            found.add(operation.name)
        if operation.name in kept or operation.name in found:
            for operand in operation.operands:
                readers[operand].add(operation.role)
    return found


def _capture(
    piece: Piece, calls: Sequence[Call], kept: Collection[str], outside: Collection[str]
) -> list[dict[str, Any]]:
    """As the first kept reader finds them, since an operation before it may write to one."""
    found: list[dict[str, Any]] = [{} for _ in calls]

    def watch(number: int, operation: Operation, known: dict[str, Any]) -> None:
        for name in operation.operands if operation.name in kept else ():
            if name in outside and name not in found[number]:
                found[number][name] = tree_map_only(torch.Tensor, torch.clone, known[name])

    piece.run(calls, watch)
    return found


def _varying(piece: Piece) -> set[str]:
    """What depends on an input, or on a buffer that is written."""
    written = (operation.operands[0] for operation in piece.operations if operation.writes)
    varying = {*piece.inputs, *(name for name in written if name in piece.constants)}
    for operation in piece.operations:
        if not varying.isdisjoint(operation.operands):
            varying.add(operation.name)
    return varying


def _sparing(operation: Operation, new_inputs: Collection[str]) -> Operation:
    """A program that writes to its input is another kind of program."""
    if not operation.writes or operation.operands[0] not in new_inputs:
        return operation
    space, name, overload = str(operation.target).split(".")
    plain = getattr(getattr(torch.ops, space), name.removesuffix("_"), None)
    return replace(operation, target=getattr(plain, overload, operation.target))


def _joined(piece: Piece, sources: dict[str, str]) -> Piece:
    """Without the operations that are the keys, whose readers get the values instead."""

    def source(ref: Ref) -> Ref:
        return source(Ref(sources[ref.name])) if ref.name in sources else ref

    operations = [
        operation.with_operands(source)
        for operation in piece.operations
        if operation.name not in sources
    ]
    return _pruned(piece, operations, tree_map_only(Ref, source, list(piece.outputs)))


def _pruned(piece: Piece, operations: Iterable[Operation], outputs: list[Any]) -> Piece:
    live, kept = set(names_in(outputs)), list[Operation]()
    for operation in reversed(list(operations)):
        if operation.name in live or operation.writes:
            live.update(operation.operands)
            kept.insert(0, operation)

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
