"""pyOCD, J-Link Commander and probe-rs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from .... import process
from ....config.inventory import probe_key
from ....errors import BenchError
from ..lease import require_success
from .base import IMAGE, NO_ACCESS, NO_CHIP, NO_PROBE, Tool, workspace
from .blocks import blocks


class PyOcd(Tool):
    programs = ("pyocd",)
    install = "Install it with: pip install 'pytest-executorch[pyocd]'"
    symptoms: ClassVar[Mapping[str, str]] = {
        "No connected debug probe": NO_PROBE,
        "Access denied": NO_ACCESS,
        "No ACK": NO_CHIP,
        "not recognized. Use": "it does not know the chip. Run `pyocd pack install CHIP`, "
        "or give the flasher a 'pack' file.",
        "Failed to add data chunk": "part of the image lies outside the memory that it knows. "
        "Is the flasher's 'chip' right?",
    }
    fatal = ("No connected debug probe", "Failed to add data chunk")

    def flash(self, elf: Path) -> None:
        with workspace(elf) as folder:
            self.call(folder, "load", *self._options(), "--format=elf", IMAGE)

    def reset(self) -> bool:
        with workspace() as folder:
            self.call(folder, "reset", *self._options())
        return True

    def _options(self) -> list[str]:
        # pyOCD knows a J-Link by its number without USB's leading zeros.
        is_jlink = self.probe.isdigit() and len(self.probe) == 12
        pack = self.settings.pack
        return [
            "--no-wait",
            f"--uid={probe_key(self.probe) if is_jlink else self.probe}",
            f"--target={self.settings.chip or self.names.pyocd}",
            *([f"--pack={self.lease.folder / pack}"] if pack else []),
            *self.settings.arguments,
        ]


class JLink(Tool):
    programs = ("JLinkExe",)
    install = "It comes with SEGGER's J-Link software, version 6.80 or later."
    symptoms: ClassVar[Mapping[str, str]] = {
        "Cannot connect to J-Link": NO_PROBE,
        "Cannot connect to the probe": NO_PROBE,
        "Cannot connect to target": NO_CHIP,
    }
    fatal = tuple(symptoms)

    def flash(self, elf: Path) -> None:
        with workspace() as folder:
            loads = []
            for block in blocks(elf, self.lease.target):
                (folder / f"{block.region}.bin").write_bytes(block.data)
                loads.append(f"loadfile {block.region}.bin {block.address:#x}")
            self._run_script(folder, "r", *loads, "r", "g")

    def reset(self) -> bool:
        with workspace() as folder:
            self._run_script(folder, "r", "g")
        return True

    def _run_script(self, folder: Path, *lines: str) -> None:
        (folder / "script.jlink").write_text("\n".join([*lines, "q", ""]))
        self.call(
            folder,
            *("-NoGui", "1", "-ExitOnError", "1", "-AutoConnect", "1"),
            *("-USB", self.probe, "-Device", self.settings.chip or self.names.jlink or ""),
            *("-If", "SWD", "-Speed", "4000", *self.settings.arguments),
            *("-CommanderScript", "script.jlink"),
        )


class ProbeRs(Tool):
    programs = ("probe-rs",)
    install = "See https://probe.rs for how to install it."
    symptoms: ClassVar[Mapping[str, str]] = {
        "No connected probes were found": NO_PROBE,
        "Permission denied": NO_ACCESS,
        "Failed to open the debug probe": "the probe {probe} is absent or in use.",
        "was not found in the database": "it does not know the chip. See `probe-rs chip list`.",
    }

    def flash(self, elf: Path) -> None:
        with workspace(elf) as folder:
            self.call(folder, "download", *self._options(), "--verify", IMAGE)
        self.reset()  # A download leaves the core halted.

    def reset(self) -> bool:
        with workspace() as folder:
            self.call(folder, "reset", *self._options())
        return True

    def _options(self) -> list[str]:
        chip = self.settings.chip or self.names.probe_rs
        selector = self._selector()
        return [
            "--non-interactive",
            f"--chip={chip}",
            f"--probe={selector}",
            *self.settings.arguments,
        ]

    def _selector(self) -> str:
        """probe-rs takes a serial number only after the probe's USB IDs."""
        if self.settings.usb:
            return f"{self.settings.usb}:{self.probe}"
        listed = process.run([self.program(), "list"], timeout=self.settings.timeout)
        require_success("probe-rs list", listed, self.settings.timeout)
        # A line is "[0]: J-Link -- 1366:1015:000683012345 (J-Link)", or has 1366:1015-0.
        for usb, serial in re.findall(r" -- (\w{4}:\w{4})(?:-\d+)?:(.+?) \(", listed.output):
            if probe_key(serial) == probe_key(self.probe):
                return f"{usb}:{serial}"
        raise BenchError(f"probe-rs: {NO_PROBE.format(probe=self.probe)}")
