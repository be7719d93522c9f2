"""Spares torch work that it repeats, and memory that it hoards. No result changes.

Each alters the compiler under test, so benchmarks/shortcuts.py has to show that it pays.
"""

import linecache
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch

TRIED_TORCH = ("2.13.",)


@contextmanager
def shortcuts(is_wanted: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for shortcut in (
            SHORTCUTS if is_wanted and torch.__version__.startswith(TRIED_TORCH) else ()
        ):
            stack.enter_context(shortcut())
        yield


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


SHORTCUTS = (list_operators_once, share_node_histories, release_graphs)
