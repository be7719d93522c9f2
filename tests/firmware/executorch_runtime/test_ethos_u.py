"""The Ethos-U firmware against a stand-in driver. No test here runs an NPU."""

import pytest

from pytest_executorch.cache import Cache
from pytest_executorch.config.target_files import load_target
from pytest_executorch.errors import BuildError
from pytest_executorch.firmware.builder import Builder
from pytest_executorch.firmware.executorch.firmware import FOLDER
from pytest_executorch.firmware.executorch.sdk_runtime import SdkRuntime
from pytest_executorch.firmware.objects import ObjectStore
from pytest_executorch.firmware.select import find_sdk
from pytest_executorch.firmware.toolchain import find_toolchain
from pytest_executorch.resources import RUNNERS
from tests.fakes.sdk import DRIVER_HEADERS, run

BACKEND = "EthosUBackend"
U55, U65 = load_target("corstone-300"), load_target("corstone-310-u65")
SRAM_ONLY = U55.model_copy(update={"npu": U55.npu.model_copy(update={"memory_mode": "Sram_Only"})})


@pytest.fixture
def runtime(sdk, build_cache):
    return lambda target: SdkRuntime(find_sdk([sdk.root], target), build_cache)


@pytest.fixture
def npu_source(sdk, runtime):
    def npu_source(target):
        sdk.add_ethos_u()
        sources = runtime(target).parts(target, [], [BACKEND]).sources
        return next(source for source in sources if source.path.name == "ethos_u.cpp")

    return npu_source


@pytest.fixture
def fake_driver(npu_source, tmp_path):
    def build(target):
        source, program = npu_source(target), tmp_path / "fake_driver"
        run(
            *("g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", *source.flags),
            *(f"-I{RUNNERS / 'include'}", f"-I{FOLDER}", "-o", program),
            *(source.path, DRIVER_HEADERS / "fake_driver.cpp"),
        )
        return lambda exponent, status=0: run(program, str(exponent), str(status)).splitlines()

    return build


@pytest.mark.parametrize(("target", "fast_scratch"), [(U55, False), (U65, True)])
def test_it_compiles_for_the_target(npu_source, build_cache, target, fast_scratch):
    [compiled] = ObjectStore(target, find_toolchain(target), build_cache).objects(
        [npu_source(target)]
    )
    symbols = run("arm-none-eabi-objdump", "--syms", compiled)
    assert {"ethosu_fast_scratch", "ethosu_inference_end"} <= set(symbols.split())
    assert (".npu_fast_scratch" in symbols) == fast_scratch


@pytest.mark.parametrize(
    ("target", "exponent", "base", "irq", "fast_scratch", "ports"),
    [
        (U55, 7, "0x48102000", 56, 0, "2 3 0 1"),
        (SRAM_ONLY, 7, "0x48102000", 56, 0, "1 1 0 0"),
        (U65, 8, hex(U65.npu.base), 16, 384 * 1024, "3 3 3 0"),
    ],
)
def test_it_starts_the_driver_once_and_counts_cycles(
    fake_driver, target, exponent, base, irq, fast_scratch, ports
):
    assert fake_driver(target)(exponent) == [
        f"init {base}, fast scratch {fast_scratch}, mode 11",
        f"irq {irq}",
        "handled",
        "handled",
        "cycles 5000000042",
        f"ports {ports}",
    ]


def test_it_refuses_another_npu_than_the_targets(fake_driver):
    play = fake_driver(U55)
    assert play(8)[-1] == "failed: the NPU has 256 MACs, but the target says 128"
    assert play(7, status=-1)[1:] == [
        "E: wrong product 7",
        "failed: the Ethos-U driver found no NPU of its kind at 0x48102000",
    ]


def test_the_backend_needs_an_npu_and_both_libraries(sdk, runtime):
    assert not runtime(U55).has_backend(U55, BACKEND)
    sdk.add_ethos_u()
    assert runtime(U55).has_backend(U55, BACKEND)
    assert not runtime(U55).has_backend(U55, "XnnpackBackend")
    assert not runtime(U55).has_backend(U55.model_copy(update={"npu": None}), BACKEND)
    (sdk.lib / "libethosu_core_driver.a").unlink()
    assert not runtime(U55).has_backend(U55, BACKEND)


@pytest.mark.parametrize(("arch", "macs"), [("u65", 256), ("u55", 256)])
def test_an_installed_driver_for_another_npu_is_refused(sdk, runtime, arch, macs):
    sdk.add_ethos_u(f"ETHOSU_ARCH={arch};ETHOSU_MACS={macs}")
    with pytest.raises(BuildError, match=f"ethos-{arch}-{macs}, but .* has an ethos-u55-128"):
        runtime(U55).parts(U55, [], [BACKEND])


def test_a_build_trees_driver_for_another_npu_is_refused(sdk, runtime, tmp_path):
    sdk.add_ethos_u()
    sdk.into_build_tree(tmp_path / "checkout" / "executorch")
    with (sdk.root / "CMakeCache.txt").open("a") as cache:
        cache.write("ETHOSU_TARGET_NPU_CONFIG:STRING=ethos-u55-64\n")
    with pytest.raises(BuildError, match="built for ethos-u55-64"):
        runtime(U55).parts(U55, [], [BACKEND])


def test_a_bare_archive_for_the_u85_is_refused(sdk, runtime):
    sdk.add_ethos_u()
    sdk.build("libethosu_core_driver.a", member="ethosu_device_u85.c.obj")
    with pytest.raises(BuildError, match="built for ethos-u85, "):
        runtime(U55).parts(U55, [], [BACKEND])


def test_missing_driver_headers_are_named(sdk, runtime):
    sdk.add_ethos_u()
    (sdk.root / "include" / "pmu_ethosu.h").unlink()
    with pytest.raises(BuildError, match="has the Ethos-U driver but not its headers"):
        runtime(U55).parts(U55, [], [BACKEND])


def test_a_board_keeps_its_image_only_with_the_same_delegate_and_npu(
    sdk, runtime, tmp_path, monkeypatch
):
    # The stand-in libraries cannot be linked, and only the keys matter here.
    monkeypatch.setattr(Builder, "_write_elf", lambda *_: [])
    sizes = {"pools": {}, "flash_bytes": 0, "ram_bytes": 0, "boot_vectors": ""}
    monkeypatch.setattr("pytest_executorch.firmware.builder.measure", lambda *_: sizes)
    sdk.add_ethos_u()

    def image(target, kernels=(), backends=(BACKEND,)):
        builder = Builder(target, runtime(target), Cache(tmp_path / "images"))
        parts = builder.runtime.parts(target, kernels, backends)
        return builder._link(parts, list(kernels), "semihosting", b"")

    exact = image(U55)
    assert image(U55, ["aten::relu.out"]).can_stand_in_for(exact)
    assert not image(U55, backends=()).can_stand_in_for(exact)
    assert not image(SRAM_ONLY).can_stand_in_for(exact)
    assert not image(SRAM_ONLY).can_stand_in_for(image(U55, backends=()))
