"""The processes that explore, one for each core. Only they import torch."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from ...config.settings import Settings
from ...config.target import Target
from ...errors import BenchError
from .outcome import NetworkOutcome

if TYPE_CHECKING:
    from .jobs import Explorer

_PATIENCE_SECONDS = 900  # For the next result of any worker.

Answer = TypeVar("Answer")
_explorer: "Explorer"  # In a worker.


class Workers:
    def __init__(self, pool: ProcessPoolExecutor, count: int) -> None:
        self._pool, self._count = pool, count

    def check(self, numbers: Iterable[int], compares: bool) -> Iterator[NetworkOutcome]:
        return (outcome for _, outcome in self._each(_check, numbers, compares))

    def shrink(self, numbers: Iterable[int], budget: float) -> Iterator[tuple[int, str | None]]:
        return self._each(_shrink, numbers, budget, budget)

    def _each(
        self, job: Callable[..., Answer], numbers: Iterable[int], given: object, seconds: float = 0
    ) -> Iterator[tuple[int, Answer]]:
        """In the order in which they end."""
        waiting, running = iter(numbers), dict[Future[Answer], int]()
        try:
            while True:
                for number in islice(waiting, 2 * self._count - len(running)):
                    running[self._pool.submit(job, number, given)] = number
                if not running:
                    return
                ended, _ = wait(running, _PATIENCE_SECONDS + seconds, FIRST_COMPLETED)
                if not ended:
                    raise BenchError(f"network {min(running.values())} never came to an end")
                for future in ended:
                    yield running[future], future.result()
                    del running[future]
        except BrokenProcessPool:
            suspects = ", ".join(map(str, sorted(running.values()))) or "none"
            raise BenchError(f"a worker died. The networks in hand were: {suspects}") from None


@contextmanager
def started(target: Target, settings: Settings, seed: int, count: int) -> Iterator[Workers]:
    """Leaving the block kills them, and removes their temporary files."""
    others = set(multiprocessing.active_children())
    with tempfile.TemporaryDirectory(prefix="hil-", ignore_cleanup_errors=True) as folder:
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(count, context, _prepare, (target, settings, seed, folder))
        try:
            yield Workers(pool, count)
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            pool.shutdown(cancel_futures=True)


def _prepare(target: Target, settings: Settings, seed: int, folder: str) -> None:
    global _explorer
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches them too, and the parent acts.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tempfile.tempdir = folder
    from .jobs import Explorer

    _explorer = Explorer(target, settings, seed)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check(number: int, compares: bool) -> NetworkOutcome:
    return _explorer.check(number, compares)


def _shrink(number: int, budget: float) -> str | None:
    return _explorer.shrink(number, budget)
