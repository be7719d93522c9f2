"""A user's kernels on the host, beside the bundled runtime, and on real libraries if given."""

import re
import shlex
import shutil

import numpy as np
import pytest
import torch

from pytest_executorch import (
    CannotRun,
    CheckFailed,
    ConfigError,
    FirmwareError,
    Harness,
    WeakCheckWarning,
)
from pytest_executorch.cli.main import main
from pytest_executorch.firmware.custom.files import prepare
from pytest_executorch.firmware.objects import ObjectStore
from tests.end_to_end.documents import blocks
from tests.fakes.sdk import run
from tests.firmware.executorch_runtime.programs import SDKS, needs_sdk
from tests.support import ROOT, randn, write_target

from .operators import CLIP, EXAMPLE, KERNEL, RELU, SoftClip, naming


@pytest.fixture(scope="module", params=["host", pytest.param("corstone-300", marks=needs_sdk)])
def hil(request, cache_dir):
    return Harness(request.param, runtime="executorch", sdks=SDKS, cache_dir=cache_dir)


@pytest.fixture(scope="module")
def relu_files(tmp_path_factory):
    """An override, with a helper in C and a header in a folder of its own."""
    folder = tmp_path_factory.mktemp("relu")
    (folder / "include").mkdir()
    (folder / "relu.cc").write_text(RELU)
    (folder / "helper.c").write_text("float at_least(float x, float y) { return x > y ? x : y; }")
    return [folder / name for name in ("relu.cc", "helper.c", "include")]


def set_floor(files, floor):
    text = f'#define FLOOR {floor}\nextern "C" float at_least(float, float);\n'
    (files[-1] / "floor.h").write_text(text)


def test_a_right_kernel_passes_in_float(hil):
    result = hil.check(SoftClip(), (randn(3, 5),), flow="portable", kernels=KERNEL)
    assert result.kernels == {CLIP: "custom"}
    assert hil.target.native or result.metrics.cost_by_operator[CLIP] > 15


def test_a_wrong_kernel_is_blamed_by_name_in_a_quantized_model(hil, wrong_kernel):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), SoftClip(), torch.nn.Linear(8, 4))
    with pytest.raises(CheckFailed) as caught:
        hil.check(model, (randn(8, 8) * 4,), kernels=[wrong_kernel])
    assert caught.value.stage == "device"
    blame = rf"First to disagree with the host: instruction \d of \d, {CLIP}\n.*'1' \(SoftClip\)"
    assert re.search(blame, str(caught.value))
    assert f"kernel    {wrong_kernel}" in str(caught.value)


def test_an_override_replaces_the_built_in_kernel_and_follows_its_header(
    hil, relu_program, relu_files
):
    set_floor(relu_files, 0)
    assert hil.check(*relu_program, kernels=relu_files).kernels == {"aten::relu.out": "custom"}
    set_floor(relu_files, 0.5)
    with pytest.raises(CheckFailed, match=r"instruction 0 of 1, aten::relu\.out"):
        hil.check(*relu_program, kernels=relu_files)
    assert hil.check(*relu_program).kernels == {"aten::relu.out": "executorch"}


def test_a_library_is_linked_whole_and_again_when_it_changes(
    hil, clip_program, wrong_kernel, tmp_path
):
    device, library = hil.station.device.with_kernels([KERNEL]), tmp_path / "libmine.a"
    store = ObjectStore(hil.target, device.builder.toolchain, device.cache)

    def archive(source):
        (file,) = prepare([source], hil.target, device.runtime._include, device.cache)
        run(
            "ar" if hil.target.native else "arm-none-eabi-ar",
            "rcs",
            library,
            *store.objects([file.linked]),
        )

    archive(KERNEL)
    assert hil.check(*clip_program, kernels=[library]).kernels[CLIP] == "custom"
    archive(wrong_kernel)
    with pytest.raises(CheckFailed, match=rf"(?s){CLIP}.*libmine\.a"):
        hil.check(*clip_program, kernels=[library])


def test_a_kernel_that_is_never_registered_does_not_fall_back(hil, relu_program, relu_files):
    set_floor(relu_files, 0)
    manual = relu_files[0].with_name("manual.cpp")
    manual.write_text(
        re.sub("static const Error registered = (.*)", r"Error set_up() { return \1 }", RELU)
    )
    with pytest.raises(FirmwareError, match=r"(?s)manual\.cpp.*in a static initializer"):
        hil.check(*relu_program, kernels=[manual, *relu_files[1:]])


def test_a_failure_in_a_static_initializer_gives_its_cause(hil, relu_program, relu_files):
    set_floor(relu_files, 0)
    twice = relu_files[0].with_name("twice.cpp")
    twice.write_text(f"{RELU}static const Error again = register_kernel(kernels[0]);")
    with pytest.raises(FirmwareError, match=r"(?s)Re-registering aten::relu\.out.*twice\.cpp"):
        hil.check(*relu_program, kernels=[twice, *relu_files[1:]])


def test_kernels_that_the_program_never_calls_make_a_weak_check(host, relu_program):
    with pytest.warns(WeakCheckWarning, match=f"none of the given kernels ran.*registers {CLIP}"):
        assert host.check(*relu_program, kernels=[KERNEL]).kernels["aten::relu.out"] == "executorch"


def test_a_target_file_gives_kernels_to_runs_and_evaluations(clip_program, cache_dir, tmp_path):
    (tmp_path / "clip.cpp").symlink_to(KERNEL)
    hil = Harness(write_target(tmp_path, extends="host", kernels="clip.cpp"), cache_dir=cache_dir)
    program, (x,) = clip_program
    wanted = SoftClip()(x.tanh()).sigmoid()
    torch.testing.assert_close(hil.run(program, (x,)).outputs, wanted)
    rows = randn(4, 3)
    data = [(row, int(row.argmax())) for row in rows]
    assert hil.evaluate(SoftClip(), data, flow="portable").device == 1


def test_the_bundled_runtime_skips_and_strict_fails(project):
    shutil.copy(EXAMPLE / "test_soft_clip.py", ".")
    (project.pytester.path / KERNEL.name).symlink_to(KERNEL)
    project.run(cross_check=True).assert_outcomes(skipped=1)
    entry = project.entries["test_soft_clip"]
    assert entry["message"] == (
        "not run on the target, since corstone-300 needs ExecuTorch's libraries (--executorch-sdk) "
        f"to link your kernel for {CLIP}. It passed on host, for 1 sample."
    )
    assert (entry["checked"], entry["checks"][0]["cross_check"]) == (False, "passed")
    result = project.run("--hil-strict")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["--hil-strict: not run on the target*not run on host either."])


def test_a_wrong_kernel_fails_beside_the_bundled_runtime_and_replays(
    project, host, wrong_kernel, capsys
):
    project.write(f"""
        from soft_clip_op import SoftClip

        def test_it(hil):
            hil.check(SoftClip(), (torch.randn(9),), flow="portable", kernels={str(wrong_kernel)!r})
    """)
    result = project.run(cross_check=True)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*stage 'device': the output on host *"])
    command = shlex.split(next(line for line in result.outlines if line.startswith("et-hil ")))
    capsys.readouterr()
    assert main([*command[1:], f"--hil-cache={project.cache_dir}"]) == 1
    assert f"instruction 0 of 1, {CLIP}" in capsys.readouterr().out
    with pytest.raises(ConfigError, match=rf"your kernels for {CLIP}.*soft clip\.cpp"):
        host.replay(command[2])
    assert host.replay(command[2], kernels=[KERNEL]).kernels == {CLIP: "custom"}


def test_a_kernel_that_only_a_cortex_m_can_compile_is_not_failed(corstone, relu_program, tmp_path):
    source = tmp_path / "helium.cpp"
    source.write_text(f"#ifndef __arm__\n#error needs Helium\n#endif\n{naming('aten::relu.out')}")
    with pytest.raises(CannotRun, match=r"(?s)Nor can host run it.*needs Helium"):
        corstone.check(*relu_program, kernels=[source])


def test_the_commands_take_kernels(clip_program, cache_dir, tmp_path, capsys):
    program, (x,) = clip_program
    (tmp_path / "clip.pte").write_bytes(program.pte)
    np.save(tmp_path / "x.npy", x)
    words = [
        f"{tmp_path}/clip.pte",
        f"{tmp_path}/x.npy",
        "--target=host",
        f"--hil-cache={cache_dir}",
    ]
    assert main(["check", *words, "--kernels", str(KERNEL)]) == 0
    assert "ExecuTorch's own ran 2 of 3 calls, yours ran 1\n" in capsys.readouterr().out
    assert main(["run", *words, "--kernels", str(KERNEL)]) == 0
    assert main(["run", *words]) == 2
    assert "as kernels=[...], or with --kernels" in capsys.readouterr().err


def test_the_page_shows_the_example():
    shown = [text for _, text in blocks(ROOT / "docs/how-to/custom-kernels.md")]
    for name in ("soft_clip.cpp", "soft_clip_op.py", "test_soft_clip.py"):
        assert (EXAMPLE / name).read_text() in shown


def test_a_profile_runs_the_given_kernels(clip_program, tmp_path, cache_dir, capsys):
    (tmp_path / "clip.pte").write_bytes(clip_program[0].pte)
    words = [str(tmp_path / "clip.pte"), "--target=host", f"--hil-cache={cache_dir}"]
    assert main(["profile", *words, "--kernels", str(KERNEL)]) == 0
    assert "Ran on host" in capsys.readouterr().out
