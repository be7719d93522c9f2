"""A program in the other forms that it is shipped in."""

from executorch.devtools.bundled_program import schema
from executorch.devtools.bundled_program.serialize import convert_to_flatbuffer
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_json as to_json,
)
from executorch.exir.scalar_type import ScalarType

from pytest_executorch.pte.method import DTYPES

_SCALARS = {int: schema.Int, bool: schema.Bool, float: schema.Double}
_SCALAR_TYPES = {name: ScalarType(number) for number, (name, _) in DTYPES.items()}


def stored(array, dim_order=None):
    dim_order = list(dim_order or range(array.ndim))
    data = array.transpose(dim_order).tobytes()
    return schema.Tensor(_SCALAR_TYPES[array.dtype.name], list(array.shape), data, dim_order)


def bpte_of(pte, **suites):
    """With ExecuTorch's own writer. Each method has a list of (inputs, expected outputs)."""

    def value(given):
        if type(given) in _SCALARS:
            return schema.Value(_SCALARS[type(given)](given))
        return schema.Value(given if isinstance(given, schema.Tensor) else stored(given))

    def test_set(*sides):
        return schema.BundledMethodTestCase(*([value(one) for one in side] for side in sides))

    listed = [
        schema.BundledMethodTestSuite(method, [test_set(*test) for test in tests])
        for method, tests in suites.items()
    ]
    return convert_to_flatbuffer(to_json(schema.BundledProgram(2, listed, pte)))


def items_of(data, item="0x{:02x}".format):
    rows = (data[at : at + 12] for at in range(0, len(data), 12))
    return ",\n".join("  " + ", ".join(map(item, row)) for row in rows)


def header_of(data, item="0x{:02x}".format):
    """As `xxd -i` writes it."""
    items = items_of(data, item)
    return f"unsigned char model_pte[] = {{\n{items}\n}};\nunsigned int model_len = {len(data)};\n"
