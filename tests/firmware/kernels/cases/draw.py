"""Random shapes, tensors and scalars."""

import math
import random

import torch

FLOATS = [torch.float32, torch.float32, torch.float64, torch.float16]
INTS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
ANY = [*FLOATS, *INTS, torch.bool]
SPECIAL = [0.0, -0.0, 0.5, -1.5, 2.5, 1.0, 0.1, math.inf, -math.inf, math.nan]


class Draw:
    def __init__(self, source: random.Random):
        self._source = source
        self._torch = torch.Generator().manual_seed(source.getrandbits(32))
        self.int = source.randint
        self.real = source.uniform

    def pick(self, *options):
        return self._source.choice(options)

    def flag(self, chance=0.5) -> bool:
        return self._source.random() < chance

    def maybe(self, value):
        return self.pick(value, value, None)

    def ints(self, count: int, low: int, high: int) -> list:
        return [self.int(low, high) for _ in range(count)]

    def order(self, count: int) -> list:
        return self._source.sample(range(count), count)

    def shape(self, min_rank=0, max_rank=4, empty=True) -> list:
        sizes = self.ints(self.int(min_rank, max_rank), 1, 4)
        if sizes and empty and self.flag(0.08):
            sizes[self.dim(len(sizes))] = 0
        return sizes

    def narrowed(self, shape) -> list:
        """A shape that broadcasts to the given one."""
        kept = shape[self.pick(0, 0, self.int(0, len(shape))) :]
        return [1 if self.flag(0.2) else size for size in kept]

    def dim(self, rank: int) -> int:
        return self.int(-max(rank, 1), max(rank, 1) - 1)

    def dims(self, rank: int) -> list:
        return [dim - self.pick(0, rank) for dim in self.order(rank)[: self.int(0, rank)]]

    def laid_out(self, tensor: torch.Tensor) -> torch.Tensor:
        """The same values in any dim order."""
        order = self.order(tensor.dim())
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)

    def between(self, shape, low: int, high: int, dtype=torch.int64) -> torch.Tensor:
        return self.laid_out(torch.randint(low, high + 1, shape, generator=self._torch).to(dtype))

    def codes(self, shape, dtype=torch.int8) -> torch.Tensor:
        limits = torch.iinfo(dtype)
        return self.between(shape, limits.min, min(limits.max, 2**63 - 2), dtype)

    def tensor(self, shape=None, dtypes=ANY, special=False) -> torch.Tensor:
        shape, dtype = self.shape() if shape is None else shape, self.pick(*dtypes)
        if dtype == torch.bool:
            return self.between(shape, 0, 1, dtype)
        if not dtype.is_floating_point:
            return self.codes(shape, dtype) if self.flag() else self.between(shape, -4, 4, dtype)
        values = torch.randn(shape, generator=self._torch, dtype=torch.float64)
        if special:
            edges = torch.tensor(SPECIAL).double()[self.between(shape, 0, len(SPECIAL) - 1)]
            values = torch.where(self.between(shape, 0, 3) == 0, edges, values * 3)
        return self.laid_out(values.to(dtype))

    def like(self, tensor: torch.Tensor, shape=None) -> torch.Tensor:
        return self.tensor(tensor.shape if shape is None else shape, [tensor.dtype])

    def scalar(self):
        return self.pick(self.int(-4, 4), self.int(-4, 4), self.int(-12, 12) / 4, self.flag())
