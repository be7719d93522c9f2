"""Parses .pte bytes, following ExecuTorch's program.fbs."""

import struct
from dataclasses import replace
from itertools import accumulate

from ..errors import ConfigError
from .containers import MAX_FILE_BYTES, PTE_MARK
from .ethos_u import BACKEND
from .flatbuffer import SCALAR_CODES, Damaged, Table, part, refusing_damage
from .method import DTYPES, Delegate, Instruction, Method, TensorSpec, Value, ValueList, aligned

MAX_MEMORY_BYTES = MAX_FILE_BYTES

_MAX_RANK = 64  # NumPy's.
_EXTENDED_HEADER = struct.Struct("<4sIQQ")
_EXTERNAL = 1
_DELEGATE_CALL = 2
_VELA_BLOCK_HEADER_BYTES = 32


def read_methods(pte: bytes, name: str = "the program") -> dict[str, Method]:
    if pte[4:8] != PTE_MARK:
        raise ConfigError(f"{name} is not an ExecuTorch program: it lacks the mark 'ET12'")
    with refusing_damage(name):
        methods = _Reader(pte).methods()
    for method in methods:
        needed = method.planned_bytes + method.unplanned_bytes + method.scratch_bytes
        if needed > MAX_MEMORY_BYTES:
            raise ConfigError(
                f"{name} claims {needed:,} bytes of memory for the method {method.name!r}, "
                f"over the limit of {MAX_MEMORY_BYTES:,}"
            )
    return {method.name: method for method in methods}


class _Reader:
    def __init__(self, pte: bytes) -> None:
        self._pte = memoryview(pte)
        self._root = Table.root(pte)
        segment_base = 0
        if pte[8:12] == b"eh00" and len(pte) >= 8 + _EXTENDED_HEADER.size:
            _, _, program_size, segment_base = _EXTENDED_HEADER.unpack_from(pte, 8)
            part(self._pte, 0, program_size)
        self._segments = [
            part(self._pte, segment_base + segment.scalar(0, "Q"), segment.scalar(1, "Q"))
            for segment in self._root.tables(4)
        ]
        constants = self._root.table(5)
        self._constants = self._subsegments(constants) if constants else []
        self._constants = self._constants or self._inline(2)

    def methods(self) -> list[Method]:
        methods = [self._method(plan) for plan in self._root.tables(1)]
        if not methods:
            raise Damaged("it has no method")
        return methods

    def _inline(self, field: int) -> list[memoryview]:
        return [part(self._pte, *blob.extent(0, 1)) for blob in self._root.tables(field)]

    def _subsegments(self, table: Table) -> list[memoryview]:
        offsets = table.scalars(1, "Q")
        if len(offsets) < 2:  # The first is a placeholder, and may come without a segment.
            return []
        return [self._segments[table.scalar(0, "I")][offset:] for offset in offsets]

    def _method(self, plan: Table) -> Method:
        arena_sizes = plan.scalars(8, "q")[1:]  # The first entry is a placeholder.
        if any(size < 0 for size in arena_sizes):
            raise Damaged("an arena has a negative size")
        operators = tuple(
            ".".join(filter(None, (operator.text(0), operator.text(1))))
            for operator in plan.tables(6)
        )
        delegates = tuple(self._delegate(delegate) for delegate in plan.tables(7))
        structure = plan.table(1)
        method = Method(
            name=plan.text(0),
            values=tuple(self._value(value, arena_sizes) for value in plan.tables(2)),
            input_indices=plan.scalars(3, "i"),
            output_indices=plan.scalars(4, "i"),
            instructions=tuple(
                _instruction(instruction, operators, delegates)
                for chain in plan.tables(5)
                for instruction in chain.tables(2)
            ),
            operators=operators,
            delegates=delegates,
            arena_sizes=arena_sizes,
            input_structure=structure.text(0) if structure else "",
            output_structure=structure.text(1) if structure else "",
            plans_delegate_scratch=any(
                instruction.scalar(0, "B") == _DELEGATE_CALL and instruction.required(1).tables(2)
                for chain in (plan.tables(5) if delegates else ())
                for instruction in chain.tables(2)
            ),
        )
        _check_indices(method)
        return method

    def _value(self, value: Table, arena_sizes: tuple[int, ...]) -> Value:
        kind = value.scalar(0, "B")
        if kind == 1:
            return None
        body = value.required(1)
        if kind in SCALAR_CODES:
            scalar: int | bool | float = body.scalar(0, SCALAR_CODES[kind])
            return scalar
        match kind:
            case 5:
                return self._tensor(body, arena_sizes)
            case 6:
                return body.text(0)
            case 7 | 10 | 11:
                return ValueList(body.scalars(0, "q" if kind == 7 else "i"))
            case 8 | 9:
                return body.scalars(0, "d" if kind == 8 else "?")
        raise Damaged(f"a value has the unknown kind {kind}")

    def _tensor(self, table: Table, arena_sizes: tuple[int, ...]) -> TensorSpec:
        spec = TensorSpec(
            scalar_type=table.scalar(0, "b"),
            shape=table.scalars(2, "i"),
            dim_order=table.scalars(3, "B"),
            dynamic=table.scalar(8, "b") != 0,
        )
        if spec.scalar_type not in DTYPES:
            raise Damaged(f"a tensor has the unsupported scalar type {spec.scalar_type}")
        if not spec.is_possible or len(spec.shape) > _MAX_RANK:
            raise Damaged("a tensor has an impossible shape or dim order")

        extra = table.table(9)
        buffers = self._constants
        if allocation := table.table(6):
            arena, offset = allocation.scalar(0, "I") - 1, allocation.scalar(1, "I")
            if arena < 0 or offset + spec.nbytes > arena_sizes[arena]:
                raise Damaged("a tensor lies outside its arena")
            starts = [0, *accumulate(aligned(size) for size in arena_sizes)]
            spec = replace(spec, planned_offset=starts[arena] + offset)
        if extra and extra.scalar(2, "b") == _EXTERNAL:
            return replace(spec, key=extra.text(1))
        if buffer_index := table.scalar(5, "I"):
            if allocation:
                segment = extra.scalar(0, "Q") if extra else 0
                buffers = self._subsegments(self._root.tables(6)[segment])
            spec = replace(spec, stored=part(buffers[buffer_index], 0, spec.nbytes))
        return spec

    def _delegate(self, table: Table) -> Delegate:
        reference = table.required(1)
        blobs = self._segments if reference.scalar(0, "b") else self._inline(3)
        blob = bytes(stored := blobs[reference.scalar(1, "I")])
        backend, scratch_bytes = table.text(0), 0
        if backend == BACKEND and (block := blob.find(b"scratch_size\0")) >= 0:
            size_at = block + _VELA_BLOCK_HEADER_BYTES
            scratch_bytes = int.from_bytes(blob[size_at : size_at + 4], "little")
        specs = {spec.text(0): bytes(spec.scalars(1, "B")) for spec in table.tables(2)}
        return Delegate(backend, scratch_bytes, specs, stored)


def _instruction(
    table: Table, operators: tuple[str, ...], delegates: tuple[Delegate, ...]
) -> Instruction:
    kind, body = table.scalar(0, "B"), table.required(1)
    match kind:
        case 1:
            return Instruction("kernel", operators[body.scalar(0, "I")], body.scalars(1, "i"))
        case 2:
            backend = delegates[number := body.scalar(0, "I")].backend
            return Instruction("delegate", backend, body.scalars(1, "i"), delegate=number)
        case 3:
            return Instruction("move", "move", (body.scalar(0, "i"), body.scalar(1, "i")))
        case 4:
            return Instruction("jump", "jump", (body.scalar(0, "i"),), body.scalar(1, "I"))
        case 5:
            return Instruction("free", "free", (body.scalar(0, "i"),))
    raise Damaged(f"an instruction has the unknown kind {kind}")


def _check_indices(method: Method) -> None:
    indices = [*method.input_indices, *method.output_indices]
    for instruction in method.instructions:
        indices += instruction.args
    for value in method.values:
        if isinstance(value, ValueList):
            indices += [index for index in value.indices if index != -1]
    if not all(0 <= index < len(method.values) for index in indices):
        raise Damaged("it refers to a value that it does not have")
    if any((one.destination or 0) > len(method.instructions) for one in method.instructions):
        raise Damaged("a jump leaves its method")
