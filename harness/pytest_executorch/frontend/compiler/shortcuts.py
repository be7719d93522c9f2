"""Spares torch work that it repeats, and memory that it hoards. No result changes.

Each alters the compiler under test, so benchmarks/shortcuts.py has to show that it pays.
"""

import gc
import linecache
import sys
import typing
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch

from ...versions import installed

TRIED_TORCH = ("2.13.",)
TRIED_TORCHAO = ("0.18.",)

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def shortcuts(is_wanted: bool, is_converting: bool = False) -> Iterator[None]:
    """Those for converting wait until then, since a warm run never imports the quantizer."""
    chosen = CONVERSION_SHORTCUTS if is_converting else SHORTCUTS
    with ExitStack() as stack:
        for shortcut in chosen if is_wanted and torch.__version__.startswith(TRIED_TORCH) else ():
            stack.enter_context(shortcut())
        yield


@contextmanager
def collect_rarely() -> Iterator[None]:
    """Python would search the million objects that the compiler's import makes, again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _ALLOCATIONS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def cache_annotations() -> AbstractContextManager[Any]:
    """Each lowering builds one type annotation thousands of times. This form of it is cached."""
    return patch.object(torch._ops, "Callable", typing.Callable)


def list_operators_once() -> AbstractContextManager[Any]:
    """Torch lists all composite operators again for each of its 40 namespaces."""
    from torch._export import utils

    list_operators, listed_at = utils._materialize_cpp_cia_ops, (0, 0, 0)

    def list_if_changed() -> None:
        nonlocal listed_at
        # An operator arrives with an import, a loaded library or a Python registration.
        now = (len(sys.modules), len(torch.ops.loaded_libraries), len(torch.library._impls))
        if now != listed_at:
            list_operators()
            listed_at = now

    return patch.object(utils, "_materialize_cpp_cia_ops", list_if_changed)


def search_histograms_in_numpy() -> AbstractContextManager[Any]:
    """An observer reads its running sums one by one, and each would become a tensor of its own."""
    from .executorch_calls import HistogramObserver

    search, cumsum = HistogramObserver._non_linear_param_search, torch.cumsum

    def search_in_numpy(observer: object) -> Any:
        with patch.object(torch, "cumsum", lambda *args, **kwargs: cumsum(*args, **kwargs).numpy()):
            return search(observer)

    is_tried = str(installed("torchao")).startswith(TRIED_TORCHAO)
    return patch.object(HistogramObserver, search.__name__, search_in_numpy if is_tried else search)


def share_node_histories() -> AbstractContextManager[Any]:
    """Every pass copies each node's whole history, although nothing ever changes one."""
    return patch("torch.fx.traceback.NodeSource.__deepcopy__", lambda self, _: self, create=True)


@contextmanager
def release_graphs() -> Iterator[None]:
    """Torch would keep each graph's source for ever, and each quantized model with its weights."""
    sources = torch.fx.graph_module._loader.eval_cache
    before = len(sources)
    try:
        yield
    finally:
        for name in list(islice(sources, before, None)):
            del sources[name]
            linecache.cache.pop(name, None)
        for module in ("torch.ao.quantization.fx.utils", "torchao.utils"):
            for name in ("assert_and_get_unique_device", "_assert_and_get_unique_device"):
                cached = getattr(sys.modules.get(module), name, None)
                getattr(cached, "cache_clear", lambda: None)()


SHORTCUTS = (
    collect_rarely,
    cache_annotations,
    list_operators_once,
    share_node_histories,
    release_graphs,
)
CONVERSION_SHORTCUTS = (search_histograms_in_numpy,)
