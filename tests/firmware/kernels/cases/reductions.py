import torch

from .case import Match, covers
from .draw import FLOATS, INTS


def along(draw, x, several=True):
    return x, draw.dims(x.dim()) if several else draw.dim(x.dim()), draw.flag()


def summed(draw):
    """A tensor, and perhaps a dtype to compute in."""
    x = draw.tensor(draw.shape(0, 3))
    return x, draw.pick(None, torch.float64 if x.is_floating_point() else draw.pick(*INTS))


@covers("sum.IntList_out", Match.WIDE)
def sum_dims(draw):
    x, dtype = summed(draw)
    return x, draw.maybe(draw.dims(x.dim())), draw.flag(), dtype


@covers("prod.int_out", Match.WIDE)
def product_along(draw):
    x, dtype = summed(draw)
    return *along(draw, x, several=False), dtype


@covers("cumsum.out", Match.WIDE)
def cumsum(draw):
    x, dtype = summed(draw)
    return x, draw.dim(x.dim()), dtype


covers("prod.out", Match.WIDE)(summed)
covers("mean.out", Match.WIDE)(lambda draw: (*along(draw, draw.tensor(None, FLOATS)), None))
covers("mean.dtype_out", Match.WIDE)(lambda draw: (draw.tensor(None, FLOATS), None))
covers("amax.out amin.out")(lambda draw: along(draw, draw.tensor(special=True)))
covers("max.unary_out min.unary_out")(lambda draw: (draw.tensor(special=draw.flag()),))
covers("max.dim_max min.dim_min")(lambda draw: along(draw, draw.tensor(special=True), False))


@covers("argmax.out argmin.out")
def argmax(draw):
    x, dim, keepdim = along(draw, draw.tensor(special=draw.flag()), several=False)
    return x, draw.maybe(dim), keepdim


def sparse(draw):
    x = draw.tensor()
    return draw.laid_out(x * (draw.between(x.shape, 0, 7) == 0))


covers("any.all_out")(lambda draw: (sparse(draw),))
covers("any.out")(lambda draw: along(draw, sparse(draw), several=False))


@covers("any.dims_out")
def any_dims(draw):
    x, dims, keepdim = along(draw, sparse(draw))
    return x, draw.maybe(dims), keepdim


@covers("var.out", Match.WIDE)
def variance(draw):
    x, dims, keepdim = along(draw, draw.tensor(None, FLOATS))
    return x, draw.maybe(dims), draw.flag(), keepdim


@covers("var.correction_out var_mean.correction_out", Match.WIDE)
def corrected_variance(draw):
    x, dims, _, keepdim = variance(draw)
    return x, dims, draw.pick(None, 0, 1, 0.5, 2), keepdim


@covers("topk.values")
def topk(draw):
    # Distinct values, since torch leaves the order of equal ones open.
    shape = draw.shape(0, 3, empty=False)
    x = torch.tensor(draw.order(torch.Size(shape).numel())).to(draw.pick(*FLOATS, *INTS))
    if x.is_floating_point() and draw.flag():
        x[0] = torch.nan
    return draw.laid_out(x.reshape(shape)), draw.int(1, 4), draw.dim(len(shape)), draw.flag(), True
