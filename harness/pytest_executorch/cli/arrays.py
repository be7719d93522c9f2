"""The .npy and .npz files that hold a method's inputs and outputs."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import ConfigError
from ..files import replacing, require_replaceable
from ..pte.archives import BoundedZip, read_npy
from ..pte.containers import read_file
from ..pte.foreign import foreign_kind
from ..pte.method import Method, TensorSpec, Value
from ..pte.program import Program
from ..pte.samples import load_samples
from ..pte.values import Array, HostValue, Sample, Samples, is_float, numpy_dtype, portable
from ..text import counted, printable, shorten

_MEMBERS_OF_A_BUNDLES_FILE = {"index.npy", "0_0.npy"}
# NumPy never pads a header so far, which tells our outputs from a user's own arrays.
_PADDING = 128
_OUTPUT_MARK = rb"\x93NUMPY.{4}[^\n]*\} {%d,}\n" % _PADDING


def read_inputs(paths: Sequence[Path], method: Method) -> Samples:
    """A Python scalar is fixed at export, so it needs no file."""
    specs = method.inputs
    filed = [at for at, spec in enumerate(specs) if isinstance(spec, TensorSpec)]
    takes = f"method '{method.name}' takes"
    samples = (_completed(takes, one, specs, filed) for one in _read_samples(paths))
    return [_fitted("input", sample, specs) for sample in samples]


def read_expected(paths: Sequence[Path], program: Program, method: Method) -> Samples:
    specs = method.last_outputs(len(program.outputs(method)))
    filed = [at for at, spec in enumerate(specs) if spec is not None]
    returns = f"method '{method.name}' returns"
    samples = (_completed(returns, one, specs, filed) for one in _read_samples(paths))
    return [_fitted("expected output", sample, specs) for sample in samples]


def write_outputs(folder: Path, outputs: Sample, inputs: Sequence[Path]) -> None:
    """A scalar or a text becomes an array with no dimensions. None gets no file."""
    files = {folder / f"output_{at}.npy": one for at, one in enumerate(outputs) if one is not None}
    for path in files:
        require_replaceable(path, _OUTPUT_MARK, inputs)
    for path, output in files.items():
        np.save(saved := io.BytesIO(), portable(np.asarray(output)))
        header, _, elements = saved.getvalue()[10:].partition(b"\n")
        header += b" " * _PADDING + b"\n"
        with replacing(path, _OUTPUT_MARK) as stream:
            stream.write(saved.getvalue()[:8] + len(header).to_bytes(2, "little") + header)
            stream.write(elements)


def fixed_value(value: Value) -> HostValue:
    return value if isinstance(value, int | float | str) else None


def _completed(what: str, values: Sample, specs: Sequence[Value], filed: list[int]) -> Sample:
    """There is a value for each spec, or only for the positions that need a file."""
    if len(values) == len(specs):
        return values
    if len(values) != len(filed):
        listed = f" ({', '.join(str(specs[at]) for at in filed)})" if filed else ""
        raise ConfigError(f"{what} {counted(len(filed), 'array')}{listed}, but got {len(values)}")
    given = dict(zip(filed, values, strict=True))
    return [given.get(at, fixed_value(spec)) for at, spec in enumerate(specs)]


def _fitted(what: str, values: Sample, specs: Sequence[Value]) -> Sample:
    fitted = list(values)
    for position, (value, spec) in enumerate(zip(values, specs, strict=True)):
        if isinstance(value, np.ndarray) and isinstance(spec, TensorSpec):
            fitted[position] = _converted(f"{what} {position}", value, spec.dtype)
        elif isinstance(value, np.ndarray) and value.size == 1:
            fitted[position] = value.item()
    return fitted


def _converted(name: str, array: Array, dtype: str) -> Array:
    """NumPy's default types stand for narrower ones, and float32 is how a file holds bfloat16."""
    if is_float(array):
        is_wider = "float" in dtype and array.itemsize > numpy_dtype(dtype).itemsize
    else:
        is_wider = (array.dtype.name, dtype) == ("complex128", "complex64") or array.dtype == "i8"
    if not is_wider:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_dtype(dtype))
    lost = converted != array if array.dtype == "i8" else np.isinf(converted) > np.isinf(array)
    if lost.any():
        raise ConfigError(f"{name} holds {array[lost][0]}, which the program's {dtype} cannot")
    return converted


def _read_samples(paths: Sequence[Path]) -> Samples:
    """The files' arrays, in order, make one sample. Only a failure bundle's .npz holds more."""
    by_file = [_read(path) for path in paths]
    if len(by_file) == 1:
        return by_file[0]
    return [[value for samples in by_file for sample in samples for value in sample]]


def _read(path: Path) -> Samples:
    data = read_file(path)
    if not data.startswith((b"\x93NUMPY", b"PK")):
        kind = foreign_kind(data)
        raise ConfigError(f"{path} is not a .npy or .npz file{f': it is {kind}' if kind else ''}")
    try:
        return _read_npz(data) if data.startswith(b"PK") else [[read_npy(data)]]
    except Exception as error:  # A damaged zip file raises nearly anything.
        cause = shorten(printable(str(error).partition("\n")[0]), 200)
        raise ConfigError(f"cannot read {path} as arrays of numbers: {cause}") from None


def _read_npz(data: bytes) -> Samples:
    with BoundedZip(io.BytesIO(data)) as archive:
        names = archive.namelist()
        if not all(name.endswith(".npy") for name in names):
            raise ValueError(f"it is {foreign_kind(data)}")
        if len(set(names)) < len(names):
            raise ValueError("it has two arrays of one name")
        if set(names) >= _MEMBERS_OF_A_BUNDLES_FILE:
            return load_samples(io.BytesIO(data))
        return [[read_npy(archive.unpack(name)) for name in names]]
