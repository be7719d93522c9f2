"""Copying, joining and indexing on the portable flow."""

from functools import partial

import torch
from torch.nn import functional

from ..building import channels_last
from .case import portable
from .inputs import bools, exactly, integers, nhwc, normal

cat = partial(portable, "cat")
permute = partial(portable, "permute_copy")
reorder = partial(portable, "dim_order_ops::_to_dim_order_copy")
pad = partial(portable, "constant_pad_nd")

RESHAPING = {
    "permute_rank_5": permute(lambda x: x.permute(4, 0, 3, 1, 2), normal(2, 3, 1, 4, 2)),
    "permute_bools": permute(lambda x: x.permute(1, 0), bools(3, 7)),
    "permute_half": permute(lambda x: x.permute(2, 0, 1), normal(2, 3, 5, dtype=torch.float16)),
    "to_channels_last": reorder(channels_last, normal(2, 3, 4, 5)),
    "to_contiguous": portable(
        "dim_order_ops::_clone_dim_order", lambda x: x.contiguous(), nhwc(2, 3, 4, 5)
    ),
    "expand": portable("expand_copy", lambda x: x.expand(2, 3, 4), normal(3, 1)),
    "repeat": portable("repeat", lambda x: x.repeat(2, 1, 3), normal(3, 2)),
    "flip": portable("flip", lambda x: x.flip(0, 2), normal(2, 3, 5)),
    "pixel_shuffle": permute(lambda x: functional.pixel_shuffle(x, 2), normal(1, 8, 2, 3)),
}

CUTTING_AND_JOINING = {
    "slice_stepped": portable("slice_copy", lambda x: x[:, -8:-1:3], normal(3, 11, 2)),
    "select": portable("select_copy", lambda x: x.select(1, -2), normal(3, 4, 5)),
    "split": portable("split_with_sizes_copy", lambda x: x.split([2, 1, 4], 1), normal(4, 7)),
    "cat_three": cat(
        lambda *xs: torch.cat(xs, 1), normal(2, 1, 3), normal(2, 4, 3), normal(2, 2, 3)
    ),
    "cat_with_empty": cat(lambda *xs: torch.cat(xs), normal(0, 3), normal(2, 3)),
    "cat_ints": cat(lambda *xs: torch.cat(xs, -1), integers(0, 99, 2, 3), integers(0, 99, 2, 1)),
    "pad_constant": pad(lambda x: functional.pad(x, (1, 2, 0, 3), value=-1.5), normal(2, 3, 4)),
}

INDEXING = {
    "index_two_tensors": portable(
        "index", lambda x, i, j: x[i, j], normal(4, 5, 2), integers(0, 4, 3), integers(-5, 5, 3)
    ),
    "index_select": portable(
        "index_select", lambda x, i: x.index_select(1, i), normal(2, 6, 3), integers(0, 6, 4)
    ),
    "index_put": portable(
        "index_put", lambda x, i, y: x.index_put((i,), y), normal(5, 3), exactly(3, 0), normal(2, 3)
    ),
    "gather": portable("gather", lambda x, i: x.gather(1, i), normal(3, 6), integers(0, 6, 3, 4)),
    "scatter_add": portable(
        "scatter_add",
        lambda x, i, y: x.scatter_add(0, i, y),
        normal(3, 4),
        integers(0, 3, 5, 4),
        normal(5, 4),
    ),
}

TABLES = RESHAPING, CUTTING_AND_JOINING, INDEXING
