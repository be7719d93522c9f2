"""The flash and RAM that the agent takes, with what it pulls from the C library and no runtime."""

import subprocess
import tempfile
from pathlib import Path

from pytest_executorch.resources import RUNNERS

_ROOTS = ("hil_agent_init", "hil_agent_poll", "hil_agent_report_fault", "hil_log")
_SOURCES = [*RUNNERS.glob("agent/*.c"), RUNNERS / "ports/application.c", RUNNERS / "ports/pools.c"]


def agent_size(cpu: str) -> tuple[int, int]:
    with tempfile.TemporaryDirectory() as folder:
        elf = Path(folder, "agent.elf")
        command = [
            *("arm-none-eabi-gcc", f"-mcpu={cpu}", "-mthumb", "-Os", f"-I{RUNNERS}/include"),
            *("-ffunction-sections", "-fdata-sections", "-nostartfiles", "--specs=nano.specs"),
            *(f"-Wl,--require-defined={name}" for name in _ROOTS),
            *("-Wl,--gc-sections,--unresolved-symbols=ignore-all,-e,hil_agent_poll", *_SOURCES),
        ]
        subprocess.run([*command, "-o", elf], check=True, timeout=120)
        listing = subprocess.check_output(["arm-none-eabi-size", elf], text=True, timeout=60)
    code, data, zeroed = map(int, listing.splitlines()[1].split()[:3])
    return code + data, data + zeroed


if __name__ == "__main__":
    for core in ("cortex-m0plus", "cortex-m4", "cortex-m33", "cortex-m55"):
        print("{}: {:,} bytes of flash, {:,} of RAM".format(core, *agent_size(core)))
