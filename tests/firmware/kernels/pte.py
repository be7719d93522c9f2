"""Writes small programs directly, which is a hundred times faster than exporting them."""

from collections.abc import Sequence

import torch
from executorch.exir import schema
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.tensor import scalar_type_enum

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.float32, torch.float64]
DTYPE_CODES = {dtype: int(scalar_type_enum(dtype)) for dtype in DTYPES}


def dim_order(tensor: torch.Tensor) -> list[int]:
    return sorted(range(tensor.dim()), key=lambda dim: -tensor.stride(dim))


def to_bytes(tensor: torch.Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.copy_(tensor.detach().permute(dim_order(tensor)).flatten())
    return flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""


def from_bytes(data: bytes, dtype, sizes: Sequence[int], order: Sequence[int]) -> torch.Tensor:
    if not data:
        return torch.empty(sizes, dtype=dtype)
    stored = torch.frombuffer(bytearray(data), dtype=dtype).reshape([sizes[dim] for dim in order])
    return stored.permute([order.index(dim) for dim in range(len(sizes))])


class Writer:
    """A program with one method. The methods that add a value return its number."""

    def __init__(self):
        self.constants = [schema.Buffer(b"")]
        self.initial_data = [schema.Buffer(b"")]
        self.instructions = []
        self.plan = schema.ExecutionPlan(
            name="forward",
            container_meta_type=schema.ContainerMetadata("", ""),
            values=[],
            inputs=[],
            outputs=[],
            chains=[schema.Chain([], [], self.instructions, None)],
            operators=[],
            delegates=[],
            non_const_buffer_sizes=[0, 0],
        )

    def __getitem__(self, number: int):
        return self.plan.values[number].val

    def add(self, value) -> int:
        self.plan.values.append(schema.EValue(value))
        return len(self.plan.values) - 1

    def tensor(self, dtype, sizes, order=None, planned=True, dynamic=False) -> int:
        allocation = None
        if planned:
            arenas = self.plan.non_const_buffer_sizes
            allocation = schema.AllocationDetails(len(arenas) - 1, arenas[-1], 0)
            arenas[-1] += (torch.Size(sizes).numel() * dtype.itemsize + 15) // 16 * 16
        tensor = schema.Tensor(
            scalar_type=scalar_type_enum(dtype),
            storage_offset=0,
            sizes=list(sizes),
            dim_order=list(order or range(len(sizes))),
            requires_grad=False,
            layout=0,
            data_buffer_idx=0,
            allocation_info=allocation,
            shape_dynamism=schema.TensorShapeDynamism(int(dynamic)),
        )
        return self.add(tensor)

    def stored(self, tensor: torch.Tensor, mutable=False) -> int:
        number = self.tensor(tensor.dtype, tensor.shape, dim_order(tensor), planned=mutable)
        buffers = self.initial_data if mutable else self.constants
        self[number].data_buffer_idx = len(buffers)
        buffers.append(schema.Buffer(to_bytes(tensor)))
        return number

    def literal(self, value) -> int:
        match value:
            case torch.Tensor():
                return self.stored(value)
            case None:
                return self.add(schema.Null())
            case bool():
                return self.add(schema.Bool(value))
            case int():
                return self.add(schema.Int(value))
            case float():
                return self.add(schema.Double(value))
            case str():
                return self.add(schema.String(value))
            case torch.dtype():
                return self.literal(int(scalar_type_enum(value)))
            case [float(), *_]:
                return self.add(schema.DoubleList(list(value)))
            case [] | [int(), *_]:
                return self.add(schema.IntList([self.literal(item) for item in value]))
        items = [-1 if item is None else self.stored(item) for item in value]
        return self.add((schema.OptionalTensorList if -1 in items else schema.TensorList)(items))

    def emit(self, instruction) -> None:
        self.instructions.append(schema.Instruction(instruction))

    def call(self, name: str, *numbers: int) -> None:
        operator = schema.Operator(*name.partition(".")[::2])
        if operator not in self.plan.operators:
            self.plan.operators.append(operator)
        self.emit(schema.KernelCall(self.plan.operators.index(operator), list(numbers)))

    def serialize(self, segments=True, more_plans=()) -> bytes:
        program = schema.Program(
            version=0,
            execution_plan=[self.plan, *more_plans],
            constant_buffer=self.constants,
            backend_delegate_data=[],
            segments=[],
            constant_segment=schema.SubsegmentOffsets(0, []),
        )
        if not segments:
            return bytes(_program_to_flatbuffer(program).data)
        return bytes(
            serialize_pte_binary(PTEFile(program, self.initial_data), segment_alignment=16)
        )
