"""Someone else's program, array or bundle runs nothing, allocates little and prints only text."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from pytest_executorch import Program
from pytest_executorch.errors import CheckFailed, ConfigError
from pytest_executorch.fault import Fault, Kind
from pytest_executorch.frontend.graph import structure
from pytest_executorch.frontend.graph.allowed_operators import require_allowed_in_program
from pytest_executorch.frontend.oracle.recompute import recompute
from pytest_executorch.pte.archives import BoundedZip
from pytest_executorch.pte.flatbuffer import Damaged, Table
from tests.firmware.custom.operators import CLIP
from tests.firmware.kernels.pte import Writer
from tests.support import ROOT

pytestmark = pytest.mark.quick

ESCAPE = "\x1b]0;title\x07\x9b2J"


def calling(operator, *literals):
    writer = Writer()
    given, out = (writer.tensor(torch.float32, [8]) for _ in range(2))
    writer.plan.inputs, writer.plan.outputs = [given], [out]
    writer.call(operator, *(map(writer.literal, literals) if literals else [given]), out, out)
    return writer


def saved(writer):
    Path("theirs.pte").write_bytes(writer.serialize())
    return "theirs.pte"


def test_an_operator_outside_the_kernel_lists_is_never_run(et_hil):
    (notes := Path("notes")).write_bytes(b"my notes")
    path = saved(calling("aten::from_file.out", "notes", True, 8))
    status, output = et_hil("check", path, "x.npy")
    assert (status, "Python does not run aten::from_file.out" in output) == (2, True)
    method = Program.load(path).method()
    with pytest.raises(LookupError, match="kernel lists"):  # As the blame of a replay would.
        recompute(method, method.instructions[0], {})
    assert notes.read_bytes() == b"my notes"


@pytest.mark.parametrize(
    "name",
    ["aten::save", "aten::relu", "prim::Print", "debugprims::load_tensor", "c10d::barrier", "a::b"],
)
def test_torchs_other_operators_are_not_the_users(name):
    require_allowed_in_program(CLIP)
    require_allowed_in_program("aten::relu.out")
    with pytest.raises(LookupError):
        require_allowed_in_program(name)


def test_a_structure_imports_nothing_however_it_is_spelt():
    context = '[{"\\u005f_enum__": true, "fqn": "this:s", "name": "a"}]'
    leaf = {"type": None, "context": None, "children_spec": []}
    spec = [1, {"type": "builtins.dict", "context": context, "children_spec": [leaf]}]
    assert structure._parse(json.dumps(spec)) is None
    assert "this" not in sys.modules


@pytest.mark.parametrize("command", ["check", "run", "profile", "inspect"])
@pytest.mark.parametrize("claim", ["arena", "unplanned tensor"])
def test_a_claim_of_a_terabyte_gets_one_sentence(et_hil, command, claim):
    writer = calling("aten::relu.out")
    if claim == "arena":
        writer.plan.non_const_buffer_sizes[1] = 1 << 40
    else:
        writer.tensor(torch.int8, [1 << 20, 1 << 20], planned=False)
    status, output = et_hil(command, saved(writer))
    assert (status, output.count("\n"), "over the limit" in output) == (2, 1, True)


def test_shared_lists_are_not_read_without_end():
    table = Table.root(calling("aten::relu.out", "x" * 100_000).serialize())
    text = table.tables(1)[0].tables(2)[2].required(1)
    with pytest.raises(Damaged, match="overlap"):
        [text.text(0) for _ in range(100)]


def claiming(shape, dtype="<f4"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("form", ["npy", "npz", "bundle"])
@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (claiming((1 << 40,)), "over the limit"),
        (claiming((1 << 40,), "<U0"), "over the limit"),
        (claiming((1 << 20,)), "too few bytes"),
    ],
    ids=["huge", "empty elements", "short"],
)
def test_so_does_an_array_that_claims_more_than_it_holds(et_hil, form, array, cause):
    with zipfile.ZipFile(ROOT / "tests/report/released/bundle-1.zip") as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    npz = zipped({"index.npy": array})
    content = {"npy": array, "npz": npz, "bundle": zipped(members | {"inputs.npz": npz})}[form]
    Path("theirs").write_bytes(content)
    command = ["replay"] if form == "bundle" else ["run", saved(calling("aten::relu.out"))]
    status, output = et_hil(*command, "theirs")
    assert (status, output.count("\n"), cause in output) == (2, 1, True), output


def test_a_compression_that_cannot_be_bounded_is_refused():
    with pytest.raises(ValueError, match="neither stored nor deflated"):
        BoundedZip(io.BytesIO(zipped({"a": b"a"}, zipfile.ZIP_BZIP2))).unpack("a")


@pytest.mark.parametrize("command", ["check", "run", "inspect"])
@pytest.mark.parametrize("place", ["method", "operator"])
@pytest.mark.slow
def test_escape_codes_in_names_are_shown_as_text(et_hil, command, place):
    writer = calling(f"aten::relu{ESCAPE}.out")
    writer.plan.name = ESCAPE if place == "method" else "forward"
    inputs = ["--target=cortex-m4"] if command == "inspect" else ["x.npy"]
    _, output = et_hil(command, saved(writer), *inputs)
    assert "\\x1b]0;title\\x07\\x9b2J" in output
    assert output.replace("\n", "").isprintable()


def test_so_are_those_in_the_errors_that_pytest_prints():
    for error in (
        ConfigError(f"a\n{ESCAPE}"),
        CheckFailed(Fault("device", Kind.OTHER, "a", (ESCAPE,))),
    ):
        assert str(error).endswith("a\n\\x1b]0;title\\x07\\x9b2J")
