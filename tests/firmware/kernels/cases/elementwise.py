import torch

from .case import Match, covers
from .draw import ANY, FLOATS, INTS

BITS = [*INTS, torch.bool]


def variants(names: str, overload: str) -> str:
    return " ".join(f"{name}.{overload}" for name in names.split())


def operands(draw, count=2, dtypes=ANY, special=True):
    shape = draw.shape()
    dtypes = draw.pick(dtypes, [draw.pick(*dtypes)])
    return [draw.tensor(draw.narrowed(shape), dtypes, special) for _ in range(count)]


@covers(variants("neg abs sign floor ceil round trunc relu isnan isinf logical_not", "out"))
@covers(variants("reciprocal sqrt rsqrt exp expm1 log log2 log10 log1p erf", "out"), Match.CLOSE)
@covers(variants("sin cos tan asin acos atan sinh cosh tanh sigmoid", "out"), Match.CLOSE)
def unary(draw):
    return operands(draw, 1)


@covers(variants("eq ne lt le gt ge", "Tensor_out"))
@covers(variants("minimum maximum logical_and logical_or logical_xor", "out"))
@covers("mul.out div.out atan2.out pow.Tensor_Tensor_out", Match.CLOSE)
def binary(draw):
    return operands(draw)


@covers(variants("eq ne lt le gt ge", "Scalar_out"))
def compare_with_scalar(draw):
    return *operands(draw, 1), draw.pick(draw.scalar(), 0.1, 300, 2**53 + 1)


@covers("mul.Scalar_out div.Scalar_out", Match.CLOSE)
def scale(draw):
    return *operands(draw, 1), draw.pick(draw.scalar(), draw.real(-3, 3))


@covers("add.out sub.out", Match.CLOSE)
def add(draw):
    return *operands(draw), draw.pick(1, 1, 2, -1, 0.5)


@covers("add.Scalar_out sub.Scalar_out rsub.Scalar_out", Match.CLOSE)
def add_scalar(draw):
    return *operands(draw, 1), draw.scalar(), draw.pick(1, 1, 2, -1, 0.5)


@covers("pow.Tensor_Scalar_out", Match.CLOSE)
def power_of_tensor(draw):
    # torch takes a square root for the exponent 0.5, which differs from pow() at -inf and -0.
    return *operands(draw, 1, special=False), draw.pick(draw.scalar(), 2, 0.5, -0.5)


@covers("pow.Scalar_out", Match.CLOSE)
def power_of_scalar(draw):
    return draw.pick(draw.int(-3, 3), 2.5, 0.25), *operands(draw, 1)


@covers("floor_divide.out remainder.Tensor_out fmod.Tensor_out", Match.CLOSE)
def divide(draw):
    return operands(draw)


@covers("remainder.Scalar_out fmod.Scalar_out", Match.CLOSE)
def divide_by_scalar(draw):
    return *operands(draw, 1), draw.scalar()


@covers("div.out_mode", Match.CLOSE)
def divide_with_mode(draw):
    return *divide(draw), draw.pick(None, "floor", "trunc")


@covers("div.Scalar_mode_out", Match.CLOSE)
def divide_by_scalar_with_mode(draw):
    return *divide_by_scalar(draw), draw.pick(None, "floor", "trunc")


@covers("bitwise_not.out")
def invert(draw):
    return operands(draw, 1, BITS)


@covers(variants("bitwise_and bitwise_or bitwise_xor", "Tensor_out"))
def bitwise(draw):
    return operands(draw, 2, BITS)


@covers(variants("bitwise_and bitwise_or bitwise_xor", "Scalar_out"))
def bitwise_with_scalar(draw):
    return *operands(draw, 1, BITS), draw.pick(draw.int(-128, 127), draw.flag())


@covers("clamp.out")
def clamp(draw):
    x = draw.tensor(special=True)
    low = 0 if x.dtype == torch.uint8 else -4
    return x, *(draw.maybe(draw.pick(draw.int(low, 4), draw.real(-2, 2))) for _ in range(2))


@covers("clamp.Tensor_out")
def clamp_by_tensors(draw):
    x, low, high = operands(draw, 3)
    return x, draw.maybe(low), draw.maybe(high)


@covers("hardtanh.out")
def hardtanh(draw):
    (x,), low = operands(draw, 1), draw.pick(0, -1, 0.0, -2.5)
    # The kernel refuses a bound outside the dtype, as torch did before 2.15.
    return x, 0 if x.dtype == torch.uint8 else low, draw.pick(1, 6, 6.0, 0.1)


@covers("leaky_relu.out", Match.CLOSE)
def leaky_relu(draw):
    return *operands(draw, 1, FLOATS), draw.real(-1, 1)


@covers("elu.out", Match.WIDE)
def elu(draw):
    return *operands(draw, 1, FLOATS), *(draw.pick(1, draw.real(0.5, 2)) for _ in range(3))


@covers("gelu.out", Match.WIDE)
def gelu(draw):
    return draw.tensor(None, FLOATS) * 3, draw.pick("none", "tanh")


@covers("glu.out", Match.WIDE)
def glu(draw):
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    shape[dim] *= 2
    return draw.tensor(shape, FLOATS), dim


@covers("where.self_out")
def where(draw):
    condition, *choices = operands(draw, 3)
    return draw.tensor(condition.shape, [torch.bool]), *choices


@covers("masked_fill.Scalar_out")
def masked_fill(draw):
    x = draw.tensor()
    value = draw.pick(draw.scalar(), -torch.inf)
    return x, draw.tensor(draw.narrowed(x.shape), [torch.bool]), value
