import json
import shutil
import zipfile

import numpy as np
import pytest
import torch

from models.known_faults import CASES
from pytest_executorch import CheckFailed, FirmwareError, Harness
from pytest_executorch.api import Observer
from pytest_executorch.report.stored.bundle import write_bundle
from tests.fakes.kernels import sabotaged
from tests.support import ROOT

FORMAT_1 = ROOT / "tests/report/released/bundle-1.zip"


def bundle_of(harness, path, error, **options):
    gathered = []
    with pytest.raises(error):
        harness.observed_by(Observer(gathered.append)).check(
            *CASES["control_conv_relu"](), **options
        )
    assert write_bundle(gathered[0], path)
    return path


def test_a_bundle_repeats_its_failure_with_no_model(et_hil, cache_dir, tmp_path):
    body = "real(call); *(int8_t *)result->data ^= 64;"
    target = sabotaged(tmp_path, "cortex_m::quantized_conv2d.out", body)
    bundle = bundle_of(Harness(target, cache_dir=cache_dir), tmp_path / "b.zip", CheckFailed)
    with zipfile.ZipFile(bundle) as archive:
        assert set(archive.namelist()) == {
            *("bundle.json", "program.pte", "runner.elf", "log.txt"),
            *(f"{name}.npz" for name in ("inputs", "expected", "actual")),
            *(f"graphs/{name}.txt" for name in ("exported", "quantized", "lowered")),
        }
        assert "executorch" in json.loads(archive.read("bundle.json"))["versions"]

    status, output = et_hil("replay", bundle, "--target", target)
    assert status == 1
    assert "cortex_m::quantized_conv2d.out\n  from      module '0' (Conv2d)" in output
    status, output = et_hil("replay", bundle, "--target", "corstone-300")
    assert (status, "the outputs match" in output) == (0, True)
    status, output = et_hil("replay", bundle)
    assert (status, "give its file with --target" in output) == (2, True)


def test_a_fault_keeps_its_image_and_log(cache_dir, tmp_path):
    target = sabotaged(
        tmp_path, "cortex_m::quantized_conv2d.out", 'hil_log("why"); hil_fail("no");'
    )
    bundle = bundle_of(Harness(target, cache_dir=cache_dir), tmp_path / "b.zip", FirmwareError)
    with zipfile.ZipFile(bundle) as archive:
        assert archive.read("log.txt") == b"why"
        assert archive.read("runner.elf").startswith(b"\x7fELF")


def test_a_replay_does_not_clear_a_stage_that_it_cannot_repeat(et_hil, corstone, tmp_path):
    bundle = bundle_of(corstone, tmp_path / "b.zip", CheckFailed, ops={"aten::add": 1})
    status, output = et_hil("replay", bundle)
    assert (status, "'audit' needs the model" in output) == (1, True)


def test_a_format_1_bundle_still_opens(et_hil):
    status, output = et_hil("replay", FORMAT_1)
    assert status == 1
    assert "by up to 6 " in output


def rewritten(path, name, content):
    with zipfile.ZipFile(FORMAT_1) as original, zipfile.ZipFile(path, "w") as changed:
        for member in original.namelist():
            changed.writestr(member, content if member == name else original.read(member))


def with_a_pickle(path):
    np.savez(path.with_suffix(".npz"), index=np.array([{}], dtype=object))
    rewritten(path, "inputs.npz", path.with_suffix(".npz").read_bytes())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(FORMAT_1.read_bytes()[:900]), "or is truncated"),
        (lambda path: shutil.copy(__file__, path), "not a failure bundle"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a failure bundle"),
        (lambda path: None, "cannot read"),
        (lambda path: rewritten(path, "bundle.json", '{"format": 9}'), "has bundle format 9"),
        (lambda path: rewritten(path, "bundle.json", "[]"), "or is damaged"),
        (lambda path: rewritten(path, "program.pte", "\0\0\0\0ET12"), "truncated or damaged"),
        (with_a_pickle, "or is damaged"),
    ],
)
def test_a_bad_bundle_gets_a_clear_error(et_hil, tmp_path, make, message):
    make(tmp_path / "b.zip")
    status, output = et_hil("replay", tmp_path / "b.zip")
    assert (status, message in output) == (2, True), output


def test_inspect_shows_operators_memory_and_fit(et_hil, conv_program, tmp_path):
    (tmp_path / "conv.pte").write_bytes(conv_program[0].pte)
    status, output = et_hil("inspect", tmp_path / "conv.pte", "--target=corstone-300")
    assert status == 0
    assert "1 x cortex_m::quantized_conv2d.out" in output
    assert f"{conv_program[0].method().planned_bytes:,} bytes planned" in output
    assert "corstone-300  fits  ~" in output


def test_run_takes_and_writes_npy_files(et_hil, relu_program, tmp_path):
    program, (x,) = relu_program
    pte, array = tmp_path / "relu.pte", tmp_path / "x.npy"
    pte.write_bytes(program.pte)
    np.save(array, x.numpy().astype(">f4"))
    status, output = et_hil("run", pte, array, "--out", tmp_path / "out")
    assert (status, "Nothing was compared" in output) == (0, True)
    assert torch.equal(torch.from_numpy(np.load(tmp_path / "out/output_0.npy")), x.relu())
    assert "went unused" in et_hil("run", pte, array, "--target=host", f"--hil-fvp={pte}")[1]
    assert "takes 1 array (float32[12])" in et_hil("run", pte)[1]
    assert "not a .npy or .npz file" in et_hil("run", pte, pte)[1]


def test_targets_lists_them(et_hil):
    status, output = et_hil("targets")
    assert status == 0
    assert ["corstone-310", "cortex-m85", "ethos-u55-256"] in [
        line.split()[:3] for line in output.splitlines()
    ]


def test_doctor_gives_the_next_step(et_hil, monkeypatch, tmp_path):
    status, output = et_hil("doctor", "--target=corstone-300")
    assert status == 0
    assert "launcher  qemu: QEMU mps3-an547" in output
    assert "give --executorch-sdk for a cortex-m55" in output
    monkeypatch.setenv("PATH", str(tmp_path))
    status, output = et_hil("doctor", "--target=corstone-300")
    assert status == 1
    assert "apt install qemu-system-arm" in output
    assert "apt install gcc-arm-none-eabi" in output
