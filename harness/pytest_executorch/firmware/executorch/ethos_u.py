"""The Ethos-U's share of an image: the SDK's delegate and driver, and the target's NPU."""

import re
from pathlib import Path

from ...cache import digest
from ...config.target import Npu, Target
from ...errors import BuildError
from ..runtime import Source
from .firmware import FOLDER
from .sdk import ETHOS_U_DRIVER, Sdk

BACKEND = "EthosUBackend"

_HEADERS = ("ethosu_driver.h", "pmu_ethosu.h")
_USES = ("COMMAND", "WEIGHT", "SCRATCH", "FAST_SCRATCH")
# For each use, what Vela's memory mode expects: 0 and 1 go through AXI0, 2 and 3 through AXI1.
_PORTS = {"Shared_Sram": (2, 3, 0, 1), "Sram_Only": (1, 1, 0, 0), "Dedicated_Sram": (3, 3, 3, 0)}


def driver_npu(sdk: Sdk) -> str | None:
    """As in 'ethos-u55-128', or only 'ethos-u85', or None: as much as the SDK tells."""
    if configured := sdk.cmake_cache.get("ETHOSU_TARGET_NPU_CONFIG"):
        return configured.lower()
    for exports in sorted(sdk.root.glob("lib*/cmake/ExecuTorch/*.cmake")):
        text = exports.read_text(errors="replace")
        if found := re.search(r"ETHOSU_ARCH=(u\d+);ETHOSU_MACS=(\d+)", text):
            return f"ethos-{found[1]}-{found[2]}"
    # The archive itself tells less: the U55 and the U65 share their source files.
    driver = sdk.libraries.get(ETHOS_U_DRIVER)
    members = driver.read_bytes() if driver else b""
    only_u85 = b"ethosu_device_u85" in members and b"ethosu_device_u55" not in members
    return "ethos-u85" if only_u85 else None


def driver_suits(sdk: Sdk, target: Target) -> bool:
    has_both = target.npu is not None and ETHOS_U_DRIVER in sdk.libraries
    return has_both and driver_npu(sdk) in (None, target.npu and target.npu.accelerator)


def npu_source(sdk: Sdk, target: Target, npu: Npu) -> Source:
    if not driver_suits(sdk, target):
        raise BuildError(
            f"the Ethos-U driver in {sdk.root} was built for {driver_npu(sdk)}, "
            f"but {target.name} has an {npu.accelerator}."
        )
    headers = _driver_headers(sdk)
    ports = _PORTS["Dedicated_Sram" if npu.fast_scratch_bytes else npu.memory_mode]
    values = {
        "BASE": f"{npu.base:#x}u",
        "IRQ": npu.irq,
        "MACS": npu.macs,
        "FAST_SCRATCH_BYTES": npu.fast_scratch_bytes,
        **{f"{use}_PORT": port for use, port in zip(_USES, ports, strict=True)},
    }
    flags = (
        *("-isystem", str(headers), "-fno-exceptions", "-fno-rtti"),
        f"-DETHOSU{npu.kind.removeprefix('ethos-u')}",
        *(f"-DHIL_NPU_{name}={value}" for name, value in values.items()),
    )
    fingerprint = digest([path.read_bytes() for path in sorted(headers.glob("*ethosu*.h"))])
    return Source(FOLDER / "ethos_u.cpp", flags, fingerprint)


def _driver_headers(sdk: Sdk) -> Path:
    candidates = [sdk.root / "include"]
    if checkout := sdk.cmake_cache.get("ETHOS_SDK_PATH"):
        candidates.insert(0, Path(checkout, "core_software", "core_driver", "include"))
    if source := sdk.cmake_cache.get("ethosu_core_driver_SOURCE_DIR"):
        candidates.insert(0, Path(source, "include"))
    for folder in candidates:
        if all((folder / name).is_file() for name in _HEADERS):
            return folder
    raise BuildError(
        f"the SDK {sdk.root} has the Ethos-U driver but not its headers: "
        f"copy {' and '.join(_HEADERS)}, with those they include, into {sdk.root / 'include'}."
    )
