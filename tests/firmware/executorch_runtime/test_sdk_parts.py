"""What goes into a Cortex-M image, and what is refused before the linker runs."""

from pathlib import Path

import pytest

from pytest_executorch.config.target_files import load_target
from pytest_executorch.errors import BuildError
from pytest_executorch.firmware.executorch.codegen import Registrations
from pytest_executorch.firmware.executorch.sdk_runtime import SdkRuntime
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from pytest_executorch.firmware.objects import ObjectStore
from pytest_executorch.firmware.runtime import Source
from pytest_executorch.firmware.select import find_sdk
from pytest_executorch.firmware.toolchain import find_toolchain
from tests.fakes.sdk import TYPES, run

RELU, MINIMUM, VIEW = "aten::relu.out", "cortex_m::minimum.out", "executorch_prim::et_view.default"
TARGET = load_target("corstone-300")


@pytest.fixture
def runtime_for(build_cache):
    return lambda sdk: SdkRuntime(find_sdk([sdk.root], TARGET), build_cache)


@pytest.fixture
def store(build_cache):
    return ObjectStore(TARGET, find_toolchain(TARGET), build_cache)


@pytest.fixture
def refusal(runtime_for):
    def refusal(sdk, *kernels):
        with pytest.raises(BuildError) as raised:
            runtime_for(sdk).parts(TARGET, kernels, ())
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return refusal


def test_the_runtime_and_a_registration_compile_for_cortex_m55(pristine_sdk, runtime_for, store):
    parts = runtime_for(pristine_sdk).parts(TARGET, [RELU, MINIMUM, VIEW], ())
    objects = store.objects(parts.sources)
    defined = run("arm-none-eabi-nm", "--defined-only", *objects).split()
    assert {"hil_runtime_load", "et_pal_abort", "__wrap_vsnprintf"} <= set(defined)
    called = run("arm-none-eabi-nm", "--undefined-only", "--demangle", *objects).splitlines()
    kernels = {line.split()[1].partition("(")[0] for line in called if "::native::" in line}
    assert kernels == {"torch::executor::native::relu_out", "cortex_m::native::minimum_out"}


def test_every_listed_operator_has_a_registration_that_compiles(
    pristine_sdk, runtime_for, store, build_cache, tmp_path
):
    registrations = Registrations(installed_wheel(), build_cache)
    assert registrations.bindings.keys() == installed_wheel().operators.keys()
    together = tmp_path / "together.cpp"
    together.write_text(
        "".join(
            f"#define kernels kernels_{index}\n#define registration registration_{index}\n"
            f'#include "{registrations.source(name)}"\n#undef kernels\n#undef registration\n'
            for index, name in enumerate(registrations.bindings)
        )
    )
    flags = runtime_for(pristine_sdk).parts(TARGET, [RELU], ()).sources[-1].flags
    assert run(*store.command(Source(together, flags)), "-fsyntax-only", together) == ""


def test_programs_share_the_registration_of_an_operator(pristine_sdk, runtime_for, store):
    def keys(*kernels):
        parts = runtime_for(pristine_sdk).parts(TARGET, kernels, ())
        return {store.key(source) for source in parts.sources}

    assert keys(RELU, MINIMUM) == keys(RELU) | keys(MINIMUM)
    assert len(keys(RELU) - keys()) == 1


def test_only_the_libraries_that_the_program_needs_are_linked(pristine_sdk, runtime_for):
    flags = runtime_for(pristine_sdk).parts(TARGET, [RELU], ()).link_flags
    assert {Path(flag).name for flag in flags if flag.endswith(".a")} == {
        "libexecutorch.a",
        "libexecutorch_core.a",
        "libportable_kernels.a",
        "libkernels_util_all_deps.a",
    }


def test_a_rebuilt_sdk_is_noticed(sdk, runtime_for):
    runtime = runtime_for(sdk)
    fingerprint, before = runtime.fingerprint, runtime.parts(TARGET, [], ())
    assert runtime_for(sdk).fingerprint == fingerprint
    with (sdk.root / "include/executorch/runtime/core/evalue.h").open("a") as header:
        header.write("// Changed.\n")
    sdk.build("libcmsis-nn.a", code="int rebuilt;")
    assert runtime.fingerprint != fingerprint
    assert runtime.parts(TARGET, [], ()).sources[0].fingerprint != before.sources[0].fingerprint


def test_a_missing_library_is_named_with_its_user(sdk, refusal):
    (sdk.lib / "libcmsis-nn.a").unlink()
    assert f"has no libcmsis-nn.a, which {MINIMUM} needs." in refusal(sdk, MINIMUM)


def test_one_library_for_another_cpu_is_named(sdk, refusal):
    sdk.build("libcmsis-nn.a", "-mcpu=cortex-m4 -mfloat-abi=hard")
    assert "libcmsis-nn.a was built for cortex-m4 or cortex-m7" in refusal(sdk, MINIMUM)


@pytest.mark.parametrize(
    "missing", ["aten::add.out", "cortex_m::maximum.out", "executorch_prim::add.Scalar"]
)
def test_a_kernel_that_the_sdk_lacks_is_named(pristine_sdk, refusal, missing):
    assert f"has no kernel for {missing}: " in refusal(pristine_sdk, RELU, VIEW, missing)


def test_a_kernel_with_other_arguments_is_named(sdk, refusal):
    older = "namespace torch::executor::native { void relu_out(Context &, Tensor &) {} }"
    sdk.build("libportable_kernels.a", code=TYPES + older)
    assert f"has no kernel for {RELU} with the arguments" in refusal(sdk, RELU)


def test_an_operator_that_executorch_lacks_is_named(pristine_sdk, refusal):
    assert "Cortex-M kernel for aten::linear.out" in refusal(pristine_sdk, "aten::linear.out")
