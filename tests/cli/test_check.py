"""`et-hil check`, and the files that it shares with `run` and `inspect`."""

import numpy as np
import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge

from models.known_faults import CASES
from pytest_executorch.frontend.oracle.torch_oracle import TorchOracle
from pytest_executorch.pte import releases
from tests.pte.wrapped import bpte_of, header_of
from tests.support import Function, randn

X = np.linspace(-1, 1, 12, dtype=np.float32)
RELU = np.maximum(X, 0)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, relu_program):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "relu.pte").write_bytes(relu_program[0].pte)
    np.save("x.npy", X)
    np.save("y.npy", RELU)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr(TorchOracle, "own_outputs", lambda *_: "there is no torch")


@pytest.fixture(scope="module")
def two_methods():
    graph = torch.export.export(torch.nn.ReLU(), (torch.from_numpy(X),))
    constants = {f"setting_{number:02}": number for number in range(40)}
    return to_edge({"first": graph, "second": graph}, constant_methods=constants).to_executorch()


def test_a_pass_says_what_ran_and_what_it_was_compared_with(et_hil):
    status, output = et_hil("check", "relu.pte", "--target=corstone-300", "x.npy")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 0
    assert lines.pop(-2).startswith("cost ")
    assert lines.pop(-2).startswith("on chip ~")
    assert lines == [
        "method forward: 1 sample",
        "ran on corstone-300 (qemu, bundled runtime)",
        "ran on host (native, executorch runtime)",
        "against the program's own operators, run in Python",
        "error at most 0",
        "kernels ExecuTorch's own ran 1 of 1 call",
        "PASSED",
    ]


def test_a_failure_leaves_a_bundle_that_repeats_it(et_hil, tmp_path):
    np.save("off.npy", RELU + np.float32(0.01))
    check = ("check", "relu.pte", "x.npy", "--expect", "off.npy", "--bundle=b.zip")
    assert et_hil(*check, "--atol=0.02")[0] == 0
    assert not (tmp_path / "b.zip").exists()
    status, output = et_hil(*check, "--atol=0", "--rtol=0.02")
    assert (status, "PASSED" in output) == (1, False)
    assert "against   the expected outputs\n  error     at most 0.01\n" in output
    assert "FAILED at stage 'device'" in output
    assert et_hil("replay", "b.zip")[0] == 1


def test_nothing_to_compare_with_is_not_a_pass(et_hil, no_torch, write, relu_program):
    unlabelled = write("a.bpte", bpte_of(relu_program[0].pte, forward=[([X], [])]))
    for files in (["relu.pte", "x.npy"], [unlabelled]):
        status, output = et_hil("check", *files)
        assert (status, "nothing to compare with" in output, "PASSED" in output) == (2, True, False)


def test_a_weak_check_is_warned_of(et_hil):
    np.save("negative.npy", X - 2)
    assert "warning   the reference for output is" in et_hil("check", "relu.pte", "negative.npy")[1]


def test_every_method_and_test_set_of_a_bpte(et_hil, write, two_methods):
    good, bad = ([X], [RELU]), ([-X], [RELU])
    path = write("m.h", header_of(bpte_of(two_methods.buffer, first=[good, bad], second=[good])))
    status, output = et_hil("check", path)
    assert (status, "output of sample 1: " in output) == (1, True)
    assert output.endswith("PASSED\n1 of 2 checks passed.\n")
    assert et_hil("check", path, "--method=second")[0] == 0
    assert et_hil("check", path, "x.npy", "--method=first", "--expect", "y.npy")[0] == 0

    assert et_hil("run", path, "--method=first", "--out=out")[0] == 0
    assert np.load("out/sample_1/output_0.npy").tolist() == np.maximum(-X, 0).tolist()

    shown = et_hil("inspect", path, "--target=corstone-300")[1]
    assert "tests    2 test sets, 2 with expected outputs" in shown
    assert "40 constant methods:\n  setting_00 = 0\n" in shown
    assert len(shown.splitlines()) < 30


@pytest.mark.parametrize(
    ("suites", "cause"),
    [
        ({"encode": [([X], [RELU])]}, "no method 'encode'"),
        ({"forward": [([X, X], [RELU])]}, "takes 1 inputs, but got 2"),
        ({"forward": [([X[:3]], [RELU])]}, "has shape [3]"),
        ({"forward": [([X], [RELU, RELU])]}, "returns 1 values"),
        ({}, "takes 1 array (float32[12]), but got 0"),
    ],
)
def test_test_sets_for_another_program(et_hil, write, relu_program, suites, cause):
    status, output = et_hil("check", write("m.bpte", bpte_of(relu_program[0].pte, **suites)))
    assert (status, cause in output, output.count("\n")) == (2, True, 1), output


def test_a_program_with_int8_edges(et_hil, write, corstone, monkeypatch):
    model, (image,) = CASES["control_conv_relu"]()
    path = write("m.pte", corstone.compile(model, (image,), int8_io=True).pte)
    np.save("image.npy", image.double().numpy())
    np.save("float.npy", model(image).detach().numpy())
    assert et_hil("inspect", path, "--target=corstone-300")[1].count(" (scale 0.0") == 2

    assert et_hil("run", path, "image.npy", "--out=.")[0] == 0
    codes = np.load("output_0.npy")
    np.save("off.npy", np.where(codes > 0, codes - 3, codes))
    check = ("check", path, "image.npy", "--float-ops=forbid", "--expect")
    assert (codes.dtype, et_hil(*check, "off.npy")[0]) == (np.int8, 1)
    status, output = et_hil(*check, "off.npy", "--qtol=3")
    assert (status, "at most 3 steps" in output) == (0, True)
    assert "ran 0 of 1 call, and only this harness's ran the other 1" in output

    status, output = et_hil(*check, "float.npy")
    assert (status, "dB against the expected outputs (at least 10 needed)" in output) == (0, True)
    assert et_hil(*check, "float.npy", "--min-sqnr-db=90")[0] == 1
    monkeypatch.setattr(TorchOracle, "own_outputs", lambda *_: "there is no torch")
    assert "only the SQNR is judged" in et_hil(*check, "float.npy")[1]
    assert et_hil(*check, "float.npy", "--min-sqnr-db=none")[0] == 2


def test_float_operators_can_be_forbidden(et_hil, write, corstone):
    model, (image,) = CASES["control_conv_relu"]()
    path = write("m.pte", corstone.compile(model, (image.contiguous(),)).pte)
    np.save("image.npy", image.numpy())
    status, output = et_hil("check", path, "image.npy", "--float-ops=aten::relu,aten::add")
    assert (status, "stage 'audit'" in output, "ran on" in output) == (1, True, False)
    assert "float op  aten::convolution.out" in output


def test_inspect_says_when_an_operator_has_changed(et_hil, write, conv_program, monkeypatch):
    monkeypatch.setitem(releases._ARGUMENTS, "cortex_m::quantized_conv2d.out", ("9.9", 15))
    shown = et_hil("inspect", write("m.pte", conv_program[0].pte), "--target=corstone-300")[1]
    assert "(1) the program is from another ExecuTorch release" in shown


def test_weights_in_a_ptd(et_hil, write, tmp_path):
    model, x = torch.nn.Linear(12, 2, bias=False), randn(1, 12)
    config = ExecutorchBackendConfig(external_constants=True)
    program = to_edge(torch.export.export(model, (x,))).to_executorch(config)
    program.write_tensor_data_to_file(tmp_path)
    path, (data,) = write("m.pte", program.buffer), tmp_path.glob("*.ptd")
    np.savez("x.npz", x=x.numpy())
    np.savez("y.npz", y=model(x).detach().numpy())

    status, output = et_hil("inspect", path, "--target=corstone-300")
    assert (status, "in a .ptd that was not given:\n  weight  float32[2, 12]" in output) == (
        0,
        True,
    )
    assert f"in {data}:" in et_hil("inspect", path, "--target=corstone-300", "--data", data)[1]
    assert et_hil("check", path, "x.npz", "--expect", "y.npz", "--data", data)[0] == 0
    for command in ("check", "run"):
        status, output = et_hil(command, path, "x.npz")
        assert (status, "--data" in output) == (2, True)


def test_outputs_that_are_not_tensors_are_written_and_read_back(et_hil, write):
    model = Function(lambda x, n: (x.relu(), n, None, 0.5, True))
    graph = torch.export.export(model, (torch.from_numpy(X), 3))
    path = write("m.pte", to_edge(graph).to_executorch().buffer)
    assert et_hil("run", path, "x.npy", "--out=.")[0] == 0
    files = [f"output_{position}.npy" for position in (0, 1, 3, 4)]
    assert [np.load(file).item() for file in files[1:]] == [3, 0.5, True]
    assert et_hil("check", path, "x.npy", "--expect", *files)[0] == 0
    np.save(files[1], 4)
    assert et_hil("check", path, "x.npy", "--expect", *files)[0] == 1
