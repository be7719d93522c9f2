"""Spares torch work that it repeats, and memory that it hoards. No result changes.

Each shortcut is undone afterwards, and is left out on a torch that lacks what it replaces.
"""

import gc
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import torch

# The default of 700 has the collector walk torch's million objects several times a model.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_UNBOUNDED_CACHES = {
    "torch.ao.quantization.fx.utils": "assert_and_get_unique_device",
    "torchao.utils": "_assert_and_get_unique_device",
}


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    missing = object()
    original = vars(owner).get(name, missing)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if original is missing:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


@contextmanager
def shortcuts() -> Iterator[None]:
    with ExitStack() as stack:
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and _ALLOCATIONS_BETWEEN_COLLECTIONS)
        stack.callback(gc.set_threshold, *thresholds)

        utilities = sys.modules.get("torch._export.utils")
        if listing := getattr(utilities, "_materialize_cpp_cia_ops", None):
            stack.enter_context(replaced(utilities, "_materialize_cpp_cia_ops", _once(listing)))
        # Every pass copies each node's whole history, although nothing ever changes one.
        if source := getattr(torch.fx.traceback, "NodeSource", None):
            stack.enter_context(replaced(source, "__deepcopy__", lambda self, memo: self))
        yield


@contextmanager
def graphs_released() -> Iterator[None]:
    """Torch would keep each graph's source for ever, and each quantized model with its weights."""
    sources = getattr(getattr(torch.fx.graph_module, "_loader", None), "eval_cache", {})
    before = len(sources)
    try:
        yield
    finally:
        for name in list(islice(sources, before, None)):
            del sources[name]
            linecache.cache.pop(name, None)
        for module, function in _UNBOUNDED_CACHES.items():
            cached: Any = getattr(sys.modules.get(module), function, None)
            if hasattr(cached, "cache_clear"):
                cached.cache_clear()


def _once(list_operators: Callable[[], None]) -> Callable[[], None]:
    """Torch lists all composite operators again for each of its 40 namespaces."""
    listed_at: Any = None

    def list_if_changed() -> None:
        nonlocal listed_at
        # An operator arrives with an import, a loaded library or a Python registration.
        now = (len(sys.modules), len(torch.ops.loaded_libraries), len(torch.library._impls))
        if now != listed_at:
            list_operators()
            listed_at = now

    return list_if_changed
