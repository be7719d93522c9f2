"""Which SDK serves a target, and what is said about one that cannot."""

import shutil

import pytest

from pytest_executorch import Harness
from pytest_executorch.config.target_files import load_target
from pytest_executorch.errors import ConfigError
from pytest_executorch.firmware.executorch.wheel import installed_wheel
from pytest_executorch.firmware.select import find_sdk
from tests.fakes.sdk import M55, StandInSdk
from tests.support import write_target

CORE = "libexecutorch_core.a"
M4 = "-mcpu=cortex-m4 -mfloat-abi=hard"
M7 = "-mcpu=cortex-m7 -mfloat-abi=hard"
TARGETS = (
    *("cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33"),
    *("corstone-300", "corstone-310", "host"),
)


@pytest.fixture
def find(build_cache):
    def find(*sdks, target="corstone-300"):
        return find_sdk([sdk.root for sdk in sdks], load_target(target))

    return find


def copy_of(sdk, name):
    return StandInSdk(shutil.copytree(sdk.root, sdk.root.with_name(name)))


@pytest.mark.parametrize(
    ("flags", "served"),
    [
        (M55, {"corstone-300", "corstone-310"}),
        ("-mcpu=cortex-m55+nomve -mfloat-abi=hard", set()),
        ("-mcpu=cortex-m55 -mfloat-abi=softfp", set()),
        (M4, {"cortex-m4", "cortex-m7"}),
        (M7, {"cortex-m7"}),
        ("-mcpu=cortex-m4 -mfloat-abi=soft", set()),
        ("-mcpu=cortex-m33 -mfloat-abi=hard", {"cortex-m33"}),
        ("-mcpu=cortex-m3", {"cortex-m3"}),
        ("-mcpu=cortex-m0plus", {"cortex-m0plus"}),
        ("-mcpu=cortex-a8", set()),
    ],
)
def test_the_archives_decide_which_targets_are_served(sdk, find, flags, served):
    sdk.build(CORE, flags)
    assert {name for name in TARGETS if find(sdk, target=name)} == served


def test_each_target_gets_its_closest_sdk(sdk, find):
    m4, m7 = copy_of(sdk, "a"), copy_of(sdk, "b")
    m4.build(CORE, M4)
    m7.build(CORE, M7)
    for target, expected in {"cortex-m4": m4, "cortex-m7": m7, "corstone-300": sdk}.items():
        assert find(m4, m7, sdk, target=target).root == expected.root


def test_the_npu_decides_between_sdks_for_one_cpu(sdk, find):
    u65 = copy_of(sdk, "u65")
    sdk.add_ethos_u("ETHOSU_ARCH=u55;ETHOSU_MACS=128")
    u65.add_ethos_u("ETHOSU_ARCH=u65;ETHOSU_MACS=256")
    assert find(sdk, u65, target="corstone-300-u65").root == u65.root
    assert find(u65, sdk).root == sdk.root


@pytest.mark.parametrize(
    ("compiler", "flags", "built_for"),
    [
        ("arm-none-eabi-g++", M4, "cortex-m4 or cortex-m7 (hard float ABI, fpv4-sp-d16)"),
        (
            "arm-none-eabi-g++",
            "-mcpu=cortex-m55 -mfloat-abi=soft",
            "cortex-m55 or cortex-m85 without Helium (soft float ABI)",
        ),
        ("g++", "", "a processor that is not a Cortex-M"),
    ],
)
def test_a_wrong_cpu_is_named_beside_the_right_one(sdk, build_cache, compiler, flags, built_for):
    sdk.build(CORE, flags, compiler=compiler)
    with pytest.raises(ConfigError) as caught:
        Harness("corstone-300", runtime="executorch", sdks=sdk.root, cache_dir=build_cache.root)
    assert str(caught.value) == (
        "corstone-300 needs ExecuTorch libraries for cortex-m55 (hard float ABI, fpv5-d16), "
        f"but {sdk.root} was built for {built_for}."
    )


def test_the_size_of_enums_must_be_the_targets(sdk, find, build_cache, tmp_path):
    sdk.build(CORE, f"{M55} -fno-short-enums")
    with pytest.raises(ConfigError, match="32-bit enums as with the cflag -fno-short-enums"):
        Harness("corstone-300", runtime="executorch", sdks=sdk.root, cache_dir=build_cache.root)
    wide = write_target(tmp_path, extends="corstone-300", cflags="-fno-short-enums")
    assert find(sdk, target=wide).root == sdk.root


def test_with_no_sdk_the_option_is_named(build_cache):
    with pytest.raises(ConfigError, match=r"built for cortex-m4.*--executorch-sdk"):
        Harness("cortex-m4", runtime="executorch", cache_dir=build_cache.root)


def test_another_release_is_refused(sdk, find):
    sdk.set_version("1.2.0")
    with pytest.raises(ConfigError, match=rf"ExecuTorch 1\.2\.0, .* {installed_wheel().version}"):
        find(sdk)


def test_another_patch_level_is_accepted(sdk, find):
    version = installed_wheel().version.rpartition(".")[0] + ".99"
    sdk.set_version(version)
    assert find(sdk).version == version


def test_a_build_tree_takes_its_headers_from_the_source_tree(sdk, find, tmp_path):
    installed = find(sdk)
    sdk.into_build_tree(tmp_path / "checkout" / "executorch")
    tree = find(sdk)
    assert tree.include == tmp_path / "checkout"
    assert (tree.libraries.keys(), tree.version) == (installed.libraries.keys(), installed.version)


def test_a_build_tree_wins_over_a_stale_installation_inside_it(sdk, find, tmp_path):
    sdk.into_build_tree(tmp_path / "checkout" / "executorch")
    sdk.build(CORE, M4)
    assert find(sdk).libraries[CORE].is_relative_to(sdk.root / "backends")


def test_a_build_tree_whose_sources_are_gone_says_so(sdk, find, tmp_path):
    source = tmp_path / "checkout" / "executorch"
    sdk.into_build_tree(source)
    shutil.rmtree(source)
    with pytest.raises(ConfigError, match=f"{source} no longer has them"):
        find(sdk)


@pytest.mark.parametrize(
    ("removed", "sentence"),
    [
        (".", "is not a directory"),
        ("lib", "has no libexecutorch_core.a"),
        ("lib/libexecutorch.a", "has no libexecutorch.a"),
        ("include", "has no headers"),
        ("include/executorch/runtime/core/version.h", "has no include/.*/version.h"),
    ],
)
def test_an_incomplete_sdk_gets_one_sentence(sdk, find, removed, sentence):
    path = sdk.root / removed
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(ConfigError, match=sentence) as raised:
        find(sdk)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("kept_bytes", [0, 8, 20, 100, 200])
def test_a_truncated_library_is_named(sdk, find, kept_bytes):
    core = sdk.lib / CORE
    core.write_bytes(core.read_bytes()[:kept_bytes])
    with pytest.raises(ConfigError, match=f"{CORE} is not a whole static library"):
        find(sdk)
