"""The Ethos-U firmware against a stand-in driver. No test here runs an NPU."""

import shutil

import pytest

from pytest_executorch import Harness
from pytest_executorch.cache import Cache
from pytest_executorch.config.npu_memory import with_npu
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.unused import unused_settings
from pytest_executorch.errors import BuildError, ConfigError
from pytest_executorch.firmware.builder import Builder
from pytest_executorch.firmware.executorch.firmware import FOLDER
from pytest_executorch.firmware.executorch.sdk_runtime import SdkRuntime
from pytest_executorch.firmware.objects import ObjectStore
from pytest_executorch.firmware.select import find_sdk, missing_npu_part
from pytest_executorch.firmware.toolchain import find_toolchain
from pytest_executorch.resources import RUNNERS
from tests.fakes.sdk import DRIVER_HEADERS, StandInSdk, run

BACKEND = "EthosUBackend"
U55, U65 = load_target("corstone-300"), load_target("corstone-310-u65")
U85 = load_target("corstone-320")
SRAM_ONLY = with_npu(U55, memory_mode="Sram_Only")
IN_SRAM, IN_DRAM, IN_DTCM = 0x31000000, 0x70000000, 0x30000000
RUNNER_SCRIPT = "build_executor_runner.sh --pte=semihosting --target=ethos-u55-128"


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

        def play(exponent, status=0, adapters=0x1117, regions=()):
            return run(program, *map(str, (exponent, status, adapters, *regions))).splitlines()

        return play

    return build


@pytest.mark.parametrize(("target", "fast_scratch"), [(U55, False), (U85, True)])
def test_it_compiles_for_the_target(npu_source, build_cache, target, fast_scratch):
    [compiled] = ObjectStore(target, find_toolchain(target), build_cache).objects(
        [npu_source(target)]
    )
    symbols = run("arm-none-eabi-objdump", "--syms", compiled)
    assert {"ethosu_fast_scratch", "ethosu_inference_end"} <= set(symbols.split())
    assert (".npu_fast_scratch" in symbols) == fast_scratch


SRAM, FLASH, DRAM = (
    "8 8 0 32 32 3999 1 4000",
    "2 0 0 64 0 320 80 50",
    "0 32 0 500 250 4000 1000 3750",
)


# The ports and the timings are those of ExecuTorch's own runner.
@pytest.mark.parametrize(
    ("target", "exponent", "base", "irq", "fast_scratch", "ports", "adapters"),
    [
        (U55, 7, 0x58102000, 56, 0, "2 3 0 0", {0x58103000: SRAM, 0x58103200: FLASH}),
        (SRAM_ONLY, 7, 0x58102000, 56, 0, "1 1 0 0", {0x58103000: SRAM, 0x58103200: SRAM}),
        (U65, 8, 0x50004000, 16, 384 * 1024, "3 3 3 0", {}),
        (U85, 7, 0x50004000, 16, 384 * 1024, "3 3 3 0", {0x50006000: SRAM, 0x50006800: DRAM}),
    ],
)
def test_it_starts_the_driver_once_and_counts_cycles(
    fake_driver, target, exponent, base, irq, fast_scratch, ports, adapters
):
    regions = (IN_DRAM, IN_SRAM) if fast_scratch else (IN_SRAM, 0)
    assert fake_driver(target)(exponent, regions=regions) == [
        f"init {base:#x}, fast scratch {fast_scratch}, mode 11",
        f"irq {irq}",
        *(f"adapter {address:#x}: {timing}" for address, timing in adapters.items()),
        "handled",
        "handled",
        "cycles 5000000042",
        f"ports {ports}",
    ]


def test_it_says_what_is_wrong_with_the_npu_or_its_memory(fake_driver):
    play = fake_driver(U55)
    assert play(8)[-1] == "failed: the NPU has 256 MACs, but the target says 128"
    assert play(7, status=-1)[1:] == [
        "E: wrong product 7",
        "failed: the Ethos-U driver found no NPU of its kind at 0x58102000",
    ]
    unanswered = play(7, adapters=0)
    assert unanswered[0].startswith("no timing adapter answers at 0x58103000")
    assert not any(line.startswith("adapter") for line in unanswered)
    # A U55 writes through its first port, wherever the region lies.
    assert play(7, regions=(IN_SRAM, 0, IN_DRAM))[-1] == "ports 2 3 0 0 0"
    beyond_reach = play(7, regions=(IN_SRAM, 0, IN_DTCM))[-2:]
    assert beyond_reach == [
        "the NPU cannot reach its region 3 at 0x30000000",
        "the driver was not entered",
    ]


def test_another_chips_registers_are_not_taken_for_timing_adapters(npu_source):
    for target in (with_npu(U55, base=0x400E1000), with_npu(U55, system_config="A_Vendors")):
        assert not any("TIMING_ADAPTERS" in flag for flag in npu_source(target).flags)


def test_the_backend_needs_an_npu_and_both_libraries(sdk, runtime):
    assert not runtime(U55).has_backend(U55, BACKEND)
    sdk.add_ethos_u()
    assert runtime(U55).has_backend(U55, BACKEND)
    assert not runtime(U55).has_backend(U55, "XnnpackBackend")
    assert not runtime(U55).has_backend(U55.model_copy(update={"npu": None}), BACKEND)
    (sdk.lib / "libethosu_core_driver.a").unlink()
    assert not runtime(U55).has_backend(U55, BACKEND)


def test_a_missing_part_is_named_with_the_step_that_makes_it(sdk, runtime):
    assert "lacks the Ethos-U delegate" in missing_npu_part(runtime(U55), U55)
    assert "build_executorch.sh" in missing_npu_part(runtime(U55), U55)
    sdk.build("libexecutorch_delegate_ethos_u.a")
    assert "lacks the Ethos-U driver, libethosu_core_driver.a" in missing_npu_part(
        runtime(U55), U55
    )
    assert RUNNER_SCRIPT in missing_npu_part(runtime(U55), U55)


def runner_tree(sdk, name, configuration):
    """As upstream's stand-alone runner leaves it: with the driver, and no libexecutorch.a."""
    tree = StandInSdk(sdk.root.with_name(name))
    tree.lib.mkdir(parents=True)
    for library in (
        "libexecutorch_core.a",
        "libexecutorch_delegate_ethos_u.a",
        "libethosu_core_driver.a",
    ):
        tree.build(library)
    tree.lib.rename(tree.root / "target")
    checkout = shutil.copytree(DRIVER_HEADERS, tree.root / "checkout/include").parent
    (tree.root / "CMakeCache.txt").write_text(
        f"ETHOSU_TARGET_NPU_CONFIG:STRING={configuration}\n"
        f"ethosu_core_driver_SOURCE_DIR:STATIC={checkout}\n"
    )
    return tree.root


def test_an_sdk_spans_the_folders_that_upstreams_steps_leave(sdk, build_cache):
    sdk.build("libexecutorch_delegate_ethos_u.a")
    u55, u85 = runner_tree(sdk, "u55", "ethos-u55-128"), runner_tree(sdk, "u85", "ethos-u85-256")
    options = {"launcher": "qemu", "sdks": [u85, u55, sdk.root], "cache_dir": build_cache.root}
    # The 310's U55 has 256 MACs, and the 320's U85 has 128.
    stations = [Harness(name, **options).station for name in ("corstone-310", "corstone-320")]
    for station, tree in zip(stations, (u55, u85), strict=True):
        linked = station.device.runtime.parts(station.target, [], [BACKEND]).link_flags
        assert str(tree / "target/libethosu_core_driver.a") in linked
        assert str(sdk.lib / "libexecutorch_core.a") in linked
        assert str(sdk.lib / "libexecutorch_delegate_ethos_u.a") in linked
    assert list(unused_settings(stations[0].settings, stations)) == []
    (unused,) = unused_settings(stations[0].settings, stations[:1])
    assert unused.startswith(f"the SDK {u85} went unused")
    with pytest.raises(ConfigError, match=r"has no libexecutorch\.a.*build_executorch\.sh"):
        find_sdk([u55], U55)


def test_an_installed_driver_for_another_npu_is_refused(sdk, runtime):
    sdk.add_ethos_u("ETHOSU_ARCH=u65;ETHOSU_MACS=256")
    with pytest.raises(BuildError, match=f"ethos-u65, but .* has an ethos-u55.*{RUNNER_SCRIPT}"):
        runtime(U55).parts(U55, [], [BACKEND])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("ETHOSU_TARGET_NPU_CONFIG:STRING=ethos-u85-128", "built for ethos-u85"),
        ("ETHOSU_MULTI_VARIANT:BOOL=ON", "built with ETHOSU_MULTI_VARIANT"),
    ],
)
def test_a_build_trees_unusable_driver_is_refused(sdk, runtime, tmp_path, entry, message):
    sdk.add_ethos_u()
    sdk.into_build_tree(tmp_path / "checkout" / "executorch")
    with (sdk.root / "CMakeCache.txt").open("a") as cache:
        cache.write(f"{entry}\n")
    with pytest.raises(BuildError, match=message):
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
