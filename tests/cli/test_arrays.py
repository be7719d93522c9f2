import io
import random
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_executorch import ConfigError
from pytest_executorch.cli.arrays import read_inputs
from pytest_executorch.pte.method import DTYPES, TensorSpec
from pytest_executorch.pte.samples import save_samples
from tests.protocol.test_frames import EFFORT, mutate

X = np.array([[1, -2, 3]])


def taking(*dtypes):
    numbers = {name: number for number, (name, _) in DTYPES.items()}
    inputs = [TensorSpec(numbers[one], (1, 3), (0, 1)) if one in numbers else one for one in dtypes]
    return SimpleNamespace(name="forward", inputs=inputs)


def saved(save, *values, **named):
    save(stream := io.BytesIO(), *values, **named)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(method, *contents):
        paths = [tmp_path / f"{number}.npy" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return read_inputs(paths, method)

    return read


@pytest.mark.parametrize(
    ("given", "taken", "result"),
    [
        *(("float64", dtype, dtype) for dtype in ("float32", "float16", "bfloat16")),
        *(("int64", dtype, dtype) for dtype in ("int8", "int32", "float32")),
        ("float32", "bfloat16", "bfloat16"),
        (">f8", "float32", "float32"),
        ("complex128", "complex64", "complex64"),
        ("float64", "int8", "float64"),  # For the program's own scale to convert.
        ("int8", "float32", "int8"),  # For check_inputs to refuse.
    ],
)
def test_numpys_default_types_become_the_programs(read, given, taken, result):
    ((array,),) = read(taking(taken), saved(np.save, X.astype(given)))
    assert (array.dtype.name, (array == X).all()) == (result, True)


@pytest.mark.parametrize(("value", "dtype"), [(1e39, "float32"), (200, "int8"), (2, "bool")])
def test_a_value_that_would_be_lost_is_refused(read, value, dtype):
    with pytest.raises(ConfigError, match=f"input 0 holds .*, which the program's {dtype} cannot"):
        read(taking(dtype), saved(np.save, np.full((1, 3), value)))


def test_an_npz_gives_its_arrays_in_the_order_they_were_saved(read):
    method = taking("int64", 7, "int64", "int64")
    (sample,) = read(method, saved(np.savez_compressed, z=X, a=X * 2), saved(np.save, X * 3))
    assert [np.max(value) for value in sample] == [3, 7, 6, 9]


def test_a_bundles_npz_gives_every_sample(read):
    content = saved(lambda stream: save_samples([[X, 7], [X * 2, 7]], stream))
    assert [(x.max(), n) for x, n in read(taking("int64", 7), content)] == [(3, 7), (6, 7)]


NPY, NPZ = saved(np.save, X), saved(np.savez_compressed, X)


def a_zip(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("x.txt", "1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"1,2,3", "is not a .npy or .npz file"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (NPY.replace(b"}", b"("), "cannot read"),
        (NPY.replace(b"(1, 3), }" + b" " * 13, b"(99999999999999, 3), }"), "cannot read"),
        (NPY[:-1], "cannot read"),
        (NPZ[:-30], "cannot read"),
        (saved(np.save, np.array([{}])), "Object arrays cannot be loaded"),
        (saved(np.save, np.zeros(3, "i4,f4")), "its elements are"),
        (saved(a_zip), "it is a zip archive"),
        (saved(np.savez, X, X), "takes 1 array (int64[1, 3]), but got 2"),
    ],
    ids=range(11),
)
def test_a_bad_file_gets_one_line(read, content, cause):
    with pytest.raises(ConfigError) as caught:
        read(taking("int64"), content)
    assert cause in str(caught.value)
    assert "\n" not in str(caught.value)


def test_an_npz_is_measured_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr("pytest_executorch.pte.archives.MAX_FILE_BYTES", 10_000)
    with pytest.raises(ConfigError, match="over the limit of 10,000 bytes"):
        read(taking("int64"), saved(np.savez_compressed, np.zeros(10_000)))


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_files_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(200 * EFFORT):
        try:
            assert len(read(taking("int8"), mutate(rng.choice([NPY, NPZ]), rng))) == 1
        except ConfigError:
            refused += 1
    assert refused > 100
