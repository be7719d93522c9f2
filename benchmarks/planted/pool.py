"""One process for each core, and a cache that they share."""

import logging
import multiprocessing
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch


@contextmanager
def workers() -> Iterator[tuple[ProcessPoolExecutor, Path]]:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(mp_context=context, initializer=_start_worker) as pool,
    ):
        yield pool, Path(folder)


def _start_worker() -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
