"""Copies, slices, joins, pads, fills and indexing."""

import torch

from .case import Match, covers
from .draw import ANY, FLOATS, INTS

INDEX_DTYPES = (torch.int64, torch.int32)


def tensor_and_dim(draw, min_rank=1):
    x = draw.tensor(draw.shape(min_rank), special=True)
    return x, draw.dim(x.dim())


def convertible(draw):
    """A tensor and a dtype, with no conversion that C leaves undefined."""
    dtype = draw.pick(*ANY)
    x = draw.tensor(special=dtype.is_floating_point or dtype == torch.bool)
    return (x.abs() * 9 if x.is_floating_point() and dtype in INTS else x), dtype


@covers("alias_copy.out detach_copy.out lift_fresh_copy.out t_copy.out")
def copy(draw):
    return (draw.tensor(special=True),)


@covers("clone.out")
def clone(draw):
    return draw.tensor(special=True), None


@covers("_to_copy.out")
@covers(
    "_to_dim_order_copy.out", reference=lambda x, *_, dtype: x.to(dtype), namespace="dim_order_ops"
)
def convert(draw):
    x, dtype = convertible(draw)
    return x, False, None, {"dtype": dtype}


@covers("_clone_dim_order.out", reference=lambda x, *_: x, namespace="dim_order_ops")
def clone_dim_order(draw):
    x = draw.tensor()
    return x, False, draw.maybe(draw.order(x.dim()))


@covers("copy.out copy_")
def copy_into(draw):
    source, dtype = convertible(draw)
    shape = [*draw.shape(0, 1), *(draw.int(1, 3) if size == 1 else size for size in source.shape)]
    return draw.tensor(shape, [dtype]), source, False


@covers("view_copy.out")
def view(draw):
    x = draw.tensor()
    sizes = [x.shape[dim] for dim in draw.order(x.dim())] + [1] * draw.int(0, 2)
    if len(sizes) > 1 and draw.flag():
        sizes[:2] = [draw.pick(-1, sizes[0] * sizes[1])]
    return x, sizes


@covers("et_view.default", reference=torch.reshape, namespace="executorch_prim")
def shared_view(draw):
    x, sizes = view(draw)
    return x.contiguous(), sizes


@covers("permute_copy.out")
def permute(draw):
    x = draw.tensor(draw.shape(0, 6))
    return x, [dim - draw.pick(0, x.dim()) for dim in draw.order(x.dim())]


@covers("transpose_copy.int_out")
def transpose(draw):
    x, dim = tensor_and_dim(draw, 0)
    return x, dim, draw.dim(x.dim())


@covers("squeeze_copy.dim_out unbind_copy.int_out")
def along_dim(draw):
    return tensor_and_dim(draw, 0)


@covers("squeeze_copy.dims_out flip.out")
def along_dims(draw):
    x = draw.tensor()
    return x, draw.dims(x.dim())


@covers("unsqueeze_copy.out")
def unsqueeze(draw):
    x = draw.tensor()
    return x, draw.dim(x.dim() + 1)


@covers("expand_copy.out")
def expand(draw):
    shape = draw.shape()
    return draw.tensor(draw.narrowed(shape)), [draw.pick(size, size, -1) for size in shape], False


@covers("as_strided_copy.out")
def as_strided(draw):
    sizes = [draw.int(1, 3) for _ in range(draw.int(0, 3))]
    return draw.tensor([32]), sizes, [draw.int(0, 4) for _ in sizes], draw.pick(None, 0, 5)


@covers("repeat.out")
def repeat(draw):
    x = draw.tensor(draw.shape(0, 3))
    return x, [draw.pick(0, 1, 1, 2, 2, 3) for _ in range(x.dim() + draw.int(0, 1))]


@covers("unfold_copy.out")
def unfold(draw):
    return *tensor_and_dim(draw), draw.int(0, 3), draw.int(1, 3)


@covers("pixel_shuffle.out")
def pixel_shuffle(draw):
    factor, shape = draw.int(1, 3), draw.shape(3, empty=False)
    shape[-3] *= factor**2
    return draw.tensor(shape), factor


@covers("pixel_unshuffle.out")
def pixel_unshuffle(draw):
    x, factor = pixel_shuffle(draw)
    return draw.laid_out(torch.pixel_shuffle(x.contiguous(), factor)), factor


@covers("tril.out")
def tril(draw):
    return draw.tensor(draw.shape(2)), draw.int(-4, 4)


def slice_bounds(draw):
    start, end = (draw.maybe(draw.pick(draw.int(-5, 5), edge)) for edge in (0, 2**63 - 1))
    return start, end, draw.pick(1, 1, 2, 3, 2**40)


@covers("slice_copy.Tensor_out")
def slice_copy(draw):
    return *tensor_and_dim(draw), *slice_bounds(draw)


@covers("slice_scatter.out")
def slice_scatter(draw):
    x, *cut = slice_copy(draw)
    return x, draw.like(torch.ops.aten.slice(x, *cut)), *cut


@covers("select_copy.int_out")
def select(draw):
    return *tensor_and_dim(draw), draw.int(-4, 3)


@covers("select_scatter.out")
def select_scatter(draw):
    x, dim, index = select(draw)
    return x, draw.like(x.sum(dim).to(x.dtype)), dim, index


@covers("narrow_copy.out")
def narrow(draw):
    return *select(draw), draw.int(0, 4)


@covers("split_copy.Tensor_out")
def split(draw):
    x, dim = tensor_and_dim(draw)
    return x, draw.int(1, 4), dim


@covers("split_with_sizes_copy.out")
def split_with_sizes(draw):
    shape, lengths = draw.shape(1), draw.ints(draw.int(1, 4), 0, 3)
    dim = draw.dim(len(shape))
    shape[dim] = sum(lengths)
    return draw.tensor(shape), lengths, dim


@covers("cat.out")
def cat(draw):
    shape, dtypes = draw.shape(1), draw.pick(ANY, [draw.pick(*ANY)])
    dim, parts = draw.dim(len(shape)), []
    for _ in range(draw.int(1, 4)):
        shape[dim] = draw.int(0, 3)
        parts.append(draw.tensor([0] if parts and draw.flag(0.1) else shape, dtypes))
    return parts, dim


@covers("stack.out")
def stack(draw):
    shape = draw.shape()
    return [draw.tensor(shape) for _ in range(draw.int(1, 3))], draw.dim(len(shape) + 1)


@covers("constant_pad_nd.out")
def constant_pad(draw):
    x = draw.tensor(draw.shape(1))
    return x, draw.ints(2 * draw.int(0, x.dim()), -1, 2), draw.scalar()


@covers("reflection_pad1d.out replication_pad1d.out")
def edge_pad1d(draw):
    return draw.tensor(draw.shape(2, 3)), draw.ints(2, 0, 3)


@covers("reflection_pad2d.out replication_pad2d.out")
def edge_pad2d(draw):
    return draw.tensor(draw.shape(3, 4)), draw.ints(4, 0, 2)


def any_dtype(draw):
    return {"dtype": draw.pick(*ANY)}


def fill_value(draw):
    return draw.pick(draw.scalar(), 2**53 + 1, -torch.inf)


def zeros(sizes, _, dtype):
    return torch.zeros(sizes, dtype=dtype)


covers("zeros.out ones.out")(lambda draw: (draw.shape(), any_dtype(draw)))
covers("full.out")(lambda draw: (draw.shape(), fill_value(draw), any_dtype(draw)))
covers("full_like.out")(lambda draw: (draw.tensor(), fill_value(draw), None, any_dtype(draw)))
covers("scalar_tensor.out")(lambda draw: (fill_value(draw), any_dtype(draw)))
covers("fill.Scalar_out")(lambda draw: (draw.tensor(), fill_value(draw)))
covers("fill.Tensor_out")(lambda draw: (x := draw.tensor(), draw.like(x, [])))


@covers("empty.out", reference=zeros)
@covers("_empty_dim_order.out", reference=zeros, namespace="dim_order_ops")
def empty(draw):
    return draw.shape(), None, any_dtype(draw)


@covers("arange.out")
def arange(draw):
    if draw.flag():
        return draw.int(0, 20), {"dtype": draw.pick(*FLOATS, *INTS)}
    return draw.real(0, 20), {"dtype": draw.pick(*FLOATS)}


@covers("arange.start_out", Match.CLOSE)
def arange_from(draw):
    if draw.flag():
        start = draw.pick(0, 2**60) + draw.int(-9, 9)
        sign = draw.pick(1, -1)
        return start, start + sign * draw.int(0, 20), sign * draw.int(1, 3), {"dtype": torch.int64}
    step = draw.pick(0.1, -0.25, 1)
    return (
        draw.real(-3, 3),
        draw.real(-3, 3),
        step,
        {"dtype": draw.pick(torch.float32, torch.float64)},
    )


def indexed(draw):
    x, shape = draw.tensor(draw.shape(1, empty=False)), draw.shape(0, 2)
    sizes, dtype = x.shape[: draw.int(1, x.dim())], draw.pick(*INDEX_DTYPES)
    indices = [draw.between(draw.narrowed(shape), -size, size - 1, dtype) for size in sizes]
    kept = draw.int(0, len(sizes) - 1)
    return x, [each if dim == kept else draw.pick(each, None) for dim, each in enumerate(indices)]


covers("index.Tensor_out")(indexed)


@covers("index_put.out index_put_")
def index_put(draw):
    x, indices = indexed(draw)
    shape, accumulate = torch.ops.aten.index(x, indices).shape, draw.flag()
    # Where an index repeats, torch promises no order: these values give one result in any.
    values = draw.between(draw.narrowed(shape) if accumulate else [], 0, 9, x.dtype)
    return draw.between(x.shape, 0, 9, x.dtype), indices, values, accumulate


@covers("embedding.out")
def embedding(draw):
    table = draw.tensor(draw.shape(2, 2, empty=False))
    indices = draw.between(draw.shape(0, 3), 0, len(table) - 1, draw.pick(*INDEX_DTYPES))
    return table, indices, -1, False, False


def positions(draw, x, dim, shape):
    return draw.between(shape, 0, max(x.shape[dim] - 1, 0) if x.dim() else 0)


@covers("index_select.out")
def index_select(draw):
    x, dim = tensor_and_dim(draw, 0)
    return x, dim, positions(draw, x, dim, draw.shape(0, 1)).to(draw.pick(*INDEX_DTYPES))


def gathered(draw):
    x = draw.tensor(draw.shape(empty=False))
    dim, shape = draw.dim(x.dim()), [draw.int(1, size) for size in x.shape]
    if shape:
        shape[dim] = draw.int(0, 5)
    return x, dim, positions(draw, x, dim, shape)


covers("gather.out")(lambda draw: (*gathered(draw), False))
covers("scatter.value_out")(lambda draw: (*gathered(draw), draw.scalar()))


@covers("scatter.src_out scatter_add.out")
def scatter(draw):
    x, dim, index = gathered(draw)
    source = draw.between([size + draw.int(0, 1) for size in index.shape], 0, 9, x.dtype)
    return draw.between(x.shape, 0, 9, x.dtype), dim, index, source
