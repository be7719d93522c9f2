"""The Ethos-U's share of an image: the SDK's delegate and driver, and the target's NPU."""

from typing import NamedTuple

from ...cache import digest
from ...config.npu import Npu
from ...config.npu_memory import fast_scratch_bytes
from ...config.target import Target
from ...errors import BuildError
from ..runtime import Source
from .firmware import FOLDER
from .sdk import BUILD_LIBRARIES, ETHOS_U_DELEGATE, ETHOS_U_DRIVER, Sdk
from .timing_adapters import timing_adapters


class MissingPart(NamedTuple):
    lack: str  # What keeps the NPU from running a program.
    remedy: str  # The upstream step that makes it.


def missing_part(sdk: Sdk | None, npu: Npu) -> MissingPart | None:
    if sdk is None:
        return MissingPart(
            "the bundled runtime has no libraries for EthosUBackend",
            "give --executorch-sdk the folders that "
            f"ExecuTorch's {BUILD_LIBRARIES} and {_build_driver(npu)} leave",
        )
    for name, part, step in (
        (ETHOS_U_DELEGATE, "delegate", BUILD_LIBRARIES),
        (ETHOS_U_DRIVER, "driver", _build_driver(npu)),
    ):
        if name not in sdk.libraries:
            return MissingPart(
                f"the SDK {sdk.root} lacks the Ethos-U {part}, {name}",
                f"ExecuTorch's {step} builds it, "
                "and another --executorch-sdk names the folder that it leaves",
            )
    return None


def npu_source(sdk: Sdk, target: Target, npu: Npu) -> Source:
    driver = sdk.driver
    assert driver
    if driver.is_multi_variant:
        raise BuildError(
            f"the Ethos-U driver in {driver.root} was built with ETHOSU_MULTI_VARIANT, which this "
            f"firmware cannot start. ExecuTorch's {_build_driver(npu)} builds one that it can."
        )
    if npu.kind not in driver.kinds:
        raise BuildError(
            f"the Ethos-U driver in {driver.root} was built for {' or '.join(driver.kinds)}, but "
            f"{target.name} has an {npu.kind}. ExecuTorch's {_build_driver(npu)} builds that one."
        )
    headers, sram, dram = driver.headers(), target.memory[npu.sram], target.memory[npu.dram]
    values = {
        "BASE": f"{npu.base:#x}u",
        "IRQ": npu.irq,
        "MACS": npu.macs,
        "FAST_SCRATCH_BYTES": fast_scratch_bytes(target),
        "SRAM": f"{sram.origin:#x}u,{sram.size:#x}u",
        "DRAM": f"{dram.origin:#x}u,{dram.size:#x}u",
        **_ports(npu),
    }
    if adapters := timing_adapters(target):
        values["TIMING_ADAPTERS"] = ",".join(
            f"{{{base:#x}u,{{{','.join(map(str, timing))}}}}}" for base, timing in adapters.items()
        )
    flags = (
        *("-isystem", str(headers), "-fno-exceptions", "-fno-rtti"),
        *(f"-DETHOSU{npu.kind.removeprefix('ethos-u')}", f"-DETHOSU_MACS={npu.macs}"),
        *(f"-DHIL_NPU_{name}={value}" for name, value in values.items()),
    )
    fingerprint = digest([path.read_bytes() for path in sorted(headers.glob("*ethosu*.h"))])
    return Source(FOLDER / "ethos_u.cpp", flags, fingerprint)


def _build_driver(npu: Npu) -> str:
    script = "backends/arm/scripts/build_executor_runner.sh"
    return f"`{script} --pte=semihosting --target={npu.accelerator}`"


def _ports(npu: Npu) -> dict[str, int]:
    """0 and 1 go through AXI0, and 2 and 3 through AXI1. They are those of upstream's runner."""
    mode = npu.mode

    def for_writing(port: int) -> int:
        return 3 if port and npu.kind != "ethos-u55" else 0  # A U55's AXI1 only reads.

    weights = 3 if mode.constants_port else 1
    return {
        "COMMAND_PORT": 2 if mode.constants_port and not mode.arena_port else weights,
        "WEIGHT_PORT": weights,
        "SRAM_PORT": for_writing(mode.cache_port),
        "DRAM_PORT": for_writing(1 - mode.cache_port),
    }
