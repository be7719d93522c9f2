"""Files that cannot serve are refused by name, before anything is linked."""

import pytest
import torch

from pytest_executorch import BuildError, CompileError, ConfigError
from pytest_executorch.config.target_files import load_target
from pytest_executorch.firmware.custom.runtime import with_kernels
from pytest_executorch.firmware.executorch.sdk import Sdk, read_folder
from pytest_executorch.firmware.executorch.sdk_runtime import SdkRuntime
from tests.fakes.sdk import M55, StandInSdk, run
from tests.support import Function, randn, write_target

from .operators import CLIP, naming


def written(path, text):
    path.write_text(text)
    return path


def library(folder, flags, compiler="arm-none-eabi-g++"):
    (folder / "lib").mkdir(exist_ok=True)
    StandInSdk(folder).build("libmine.a", flags, naming(CLIP), compiler)
    return folder / "lib" / "libmine.a"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (naming("my_ops::soft_clip"), f"no given kernel registers {CLIP}"),
        (naming("myops::soft_clip.out"), f"needs the name {CLIP}, not myops::soft_clip.out"),
        (f'const char *name = "{CLIP}";', r"Nothing in mine\.cpp names an operator"),
        (naming(CLIP, "executorch_prim::add.Scalar"), "part of the executor"),
        ("int f() {\n  return missing;\n}", r"mine\.cpp:2:10: error: 'missing' was not declared"),
        ('#include "absent.h"', "List the header's folder"),
    ],
)
def test_a_source_that_cannot_serve(host, corstone, clip_program, tmp_path, code, message):
    for hil in (host, corstone):
        with pytest.raises(BuildError, match=message):
            hil.check(*clip_program, kernels=[written(tmp_path / "mine.cpp", code)])


def test_a_missing_kernel_is_traced_to_its_module(host, clip_program, tmp_path):
    for kernels in ((), [written(tmp_path / "mine.cpp", naming("a::b.out"))]):
        with pytest.raises(BuildError, match=rf"{CLIP} is from module '1' \(SoftClip\)"):
            host.check(*clip_program, kernels=kernels)


def test_two_files_cannot_register_one_operator(host, clip_program, tmp_path):
    files = [written(tmp_path / name, naming(CLIP)) for name in ("old.cpp", "new.cpp")]
    with pytest.raises(BuildError, match=rf"both .*old\.cpp and .*new\.cpp register {CLIP}"):
        host.check(*clip_program, kernels=files)


@pytest.mark.parametrize(
    ("flags", "compiler", "message"),
    [
        ("-mcpu=cortex-m4", "arm-none-eabi-g++", "built for cortex-m4 .* is a cortex-m55"),
        ("-mcpu=cortex-m55 -mfloat-abi=softfp", "arm-none-eabi-g++", "softfp float ABI"),
        (f"{M55} -flto", "arm-none-eabi-g++", "-ffat-lto-objects"),
        ("", "g++", r"libmine\.a was built for (x64|AArch64), but corstone-300"),
    ],
)
def test_a_library_for_another_processor(
    corstone, clip_program, tmp_path, flags, compiler, message
):
    with pytest.raises(BuildError, match=message):
        corstone.check(*clip_program, kernels=[library(tmp_path, flags, compiler)])


def test_the_host_refuses_arm_thin_and_truncated_libraries(host, clip_program, tmp_path):
    path = library(tmp_path, M55)
    with pytest.raises(BuildError, match="built for ARM, but host is this"):
        host.check(*clip_program, kernels=[path])
    run("ar", "rcT", tmp_path / "thin.a", path)
    with pytest.raises(ConfigError, match="but a thin one"):
        host.check(*clip_program, kernels=[tmp_path / "thin.a"])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ConfigError, match="not a whole static library"):
        host.check(*clip_program, kernels=[path])


def test_an_sdks_parts_hold_the_files_only_if_they_are_called(corstone, pristine_sdk, tmp_path):
    cache, source = corstone.station.cache, written(tmp_path / "a.cpp", naming("aten::relu.out"))
    plain = SdkRuntime(Sdk.of(read_folder(pristine_sdk.root)), cache)
    without_helium = library(tmp_path, "-mcpu=cortex-m55+nomve -mfloat-abi=hard")
    runtime = with_kernels(plain, [source, without_helium], cache)
    unused = plain.parts(corstone.target, [], [])
    assert runtime.parts(corstone.target, [], []) == unused

    parts = runtime.parts(corstone.target, ["aten::relu.out", CLIP], [])
    assert [one.path for one in parts.sources if one not in unused.sources] == [source]
    start, copy, end = parts.link_flags[:3]
    assert (start, end) == ("-Wl,--whole-archive", "-Wl,--no-whole-archive")
    assert run("cmp", copy, without_helium) == ""
    assert str(pristine_sdk.lib / "libcmsis-nn.a") in parts.link_flags


@pytest.mark.parametrize(
    ("given", "message"),
    [(["absent.cpp"], r"no file /.*absent\.cpp"), (__file__, "is not a source"), ([3], "not 3")],
)
def test_what_is_no_kernel_file(host, relu_program, given, message):
    with pytest.raises(ConfigError, match=message):
        host.run(*relu_program, kernels=given)


def test_a_target_file_names_the_line_of_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"custom\.yaml.*no file .*absent\.a"):
        load_target(write_target(tmp_path, extends="host", kernels=["absent.a"]))


@torch.library.custom_op("my_ops::triple", mutates_args=())
def triple(x: torch.Tensor, times: int = 3) -> torch.Tensor:
    return x * times


triple.register_fake(lambda x, times=3: torch.empty_like(x))


def test_an_operator_with_no_out_variant_is_told_which_to_define(host):
    with pytest.raises(CompileError) as caught:
        host.compile(Function(triple), (randn(4),), flow="portable")
    schema = "triple.out(Tensor x, SymInt times=3, *, Tensor(a!) out) -> Tensor(a!)"
    assert f'torch.library.define("my_ops::triple.out", "{schema[10:]}")' in str(caught.value)
    torch.library.define("my_ops::triple.out", schema[10:])
    program = host.compile(Function(triple), (randn(4),), flow="portable")
    assert program.operators == ["my_ops::triple.out"]
