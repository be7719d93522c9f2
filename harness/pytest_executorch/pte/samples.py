"""Keeps samples in files: for the length of a check, and in the cache and in bundles."""

import json
import pickle
import tempfile
import weakref
import zipfile
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np

from ..errors import ConfigError
from .archives import BoundedZip, read_npy
from .values import Array, Sample, Samples, numpy_dtype, portable

_INDEX = "index"
_KEPT_IN_MEMORY_BYTES = 4 << 20


class SpooledSamples(Sequence[Sample]):
    """Reads its source once, and then holds one sample in memory at a time."""

    def __init__(self, source: Iterable[Sample]) -> None:
        # The file has no name, so only this object's own pickles are ever read from it.
        self._file = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: list[int] = []
        for sample in source:
            self._offsets.append(self._file.tell())
            try:
                pickle.dump(sample, self._file)
                self._file.flush()
            except OSError as error:
                raise ConfigError(f"cannot keep samples in {tempfile.tempdir}: {error}") from None

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, number: Any) -> Any:
        self._file.seek(self._offsets[number])
        return pickle.load(self._file)


def save_samples(samples: Iterable[Sample], stream: IO[bytes]) -> None:
    """An .npz whose array 'S_P' is position P of sample S. Its 'index' holds the scalars."""
    index: list[list[object]] = []
    with zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, array: Any) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

        for number, sample in enumerate(samples):
            index.append(list(sample))
            for position, value in enumerate(sample):
                if isinstance(value, np.ndarray):
                    add(f"{number}_{position}", portable(value))
                    index[number][position] = {"dtype": value.dtype.name}
        add(_INDEX, np.array(json.dumps(index)))


def load_samples(stream: IO[bytes]) -> Samples:
    with BoundedZip(stream) as archive:

        def array(name: str, dtype: str = "") -> Array:
            stored = read_npy(archive.unpack(f"{name}.npy"))
            return stored.astype(numpy_dtype(dtype)) if dtype == "bfloat16" else stored

        return [
            [
                array(f"{number}_{position}", value["dtype"]) if isinstance(value, dict) else value
                for position, value in enumerate(sample)
            ]
            for number, sample in enumerate(json.loads(str(array(_INDEX))))
        ]
