"""The processes that explore, one for each core. Only they import torch."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, TypeVar

from ...config.settings import Settings
from ...config.target import Target
from ...errors import BenchError
from .outcome import NetworkOutcome

if TYPE_CHECKING:
    from .jobs import Explorer

_PATIENCE_SECONDS = 900  # For the next result of any worker.
_GRACE_SECONDS = 10

Answer = TypeVar("Answer")
_worker: "_Worker"  # In each worker's process.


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
    """Leaving the block interrupts them, and kills any that does not end."""
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _prepare, (target, settings, seed))
    try:
        yield Workers(pool, count)
    finally:
        workers = set(multiprocessing.active_children()) - others
        executioner = threading.Timer(_GRACE_SECONDS, _kill, [workers])
        executioner.start()
        for worker in workers:
            worker.terminate()
        try:
            pool.shutdown(cancel_futures=True)
        finally:
            executioner.cancel()


def _kill(workers: Iterable[BaseProcess]) -> None:
    for worker in workers:
        worker.kill()


class _Worker:
    """A worker's own side. It abandons a job by unwinding it, so that nothing is left behind."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        self._is_busy = self._is_dismissed = False
        signal.signal(signal.SIGINT, lambda *_: None)  # The parent gets it too, and acts.
        signal.signal(signal.SIGTERM, self._dismiss)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        self._given = target, settings, seed

    @cached_property
    def _explorer(self) -> "Explorer":
        from .jobs import Explorer

        return Explorer(*self._given)

    @contextmanager
    def busy(self) -> Iterator["Explorer"]:
        self._is_busy = True
        try:
            if self._is_dismissed:
                raise KeyboardInterrupt
            yield self._explorer
        finally:
            self._is_busy = False

    def _dismiss(self, *_: object) -> None:
        self._is_dismissed = True
        if self._is_busy:
            raise KeyboardInterrupt


def _prepare(target: Target, settings: Settings, seed: int) -> None:
    global _worker
    _worker = _Worker(target, settings, seed)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check(number: int, compares: bool) -> NetworkOutcome:
    with _worker.busy() as explorer:
        return explorer.check(number, compares)


def _shrink(number: int, budget: float) -> str | None:
    with _worker.busy() as explorer:
        return explorer.shrink(number, budget)
