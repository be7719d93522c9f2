"""pyOCD, J-Link Commander and probe-rs."""

import re
from pathlib import Path

from ....config.inventory import probe_key
from ....errors import BenchError
from ....firmware.image import blocks
from ..lease import output_of
from .base import IMAGE, NO_ACCESS, NO_CHIP, NO_PROBE, TOOL_KEYS, Tool


class PyOcd(Tool):
    optional_keys = ("chip", "pack", *TOOL_KEYS)
    programs = ("pyocd",)
    install = "Install it with: pip install 'pytest-executorch[pyocd]'"
    symptoms = {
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
        self.call("load", *self._options(), "--format=elf", IMAGE, files={IMAGE: elf.read_bytes()})

    def reset(self) -> bool:
        self.call("reset", *self._options())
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
    optional_keys = ("chip", *TOOL_KEYS)
    programs = ("JLinkExe",)
    install = "It comes with SEGGER's J-Link software, version 6.80 or later."
    symptoms = {
        "Cannot connect to J-Link": NO_PROBE,
        "Cannot connect to the probe": NO_PROBE,
        "Cannot connect to target": NO_CHIP,
        "Could not connect to the target device": NO_CHIP,
    }
    fatal = tuple(symptoms)

    def flash(self, elf: Path) -> None:
        found = blocks(elf, self.lease.target)
        loads = [f"loadfile {block.region}.bin {block.address:#x}" for block in found]
        self._run_script(["r", *loads, "r", "g"], {f"{b.region}.bin": b.data for b in found})

    def reset(self) -> bool:
        self._run_script(["r", "g"], {})
        return True

    def _run_script(self, lines: list[str], files: dict[str, bytes]) -> None:
        self.call(
            *("-NoGui", "1", "-ExitOnError", "1", "-AutoConnect", "1"),
            *("-USB", self.probe, "-Device", self.settings.chip or self.names.jlink or ""),
            *("-If", "SWD", "-Speed", "4000", *self.settings.arguments),
            *("-CommanderScript", "script.jlink"),
            files={**files, "script.jlink": "\n".join([*lines, "q", ""]).encode()},
        )


class ProbeRs(Tool):
    optional_keys = ("chip", "usb", *TOOL_KEYS)
    programs = ("probe-rs",)
    install = "See https://probe.rs for how to install it."
    symptoms = {
        "No connected probes were found": NO_PROBE,
        "Permission denied": NO_ACCESS,
        "Failed to open the debug probe": "the probe {probe} is absent or in use.",
        "was not found in the database": "it does not know the chip. See `probe-rs chip list`.",
    }

    def flash(self, elf: Path) -> None:
        self.call("download", *self._options(), "--verify", IMAGE, files={IMAGE: elf.read_bytes()})
        self.reset()  # A download leaves the core halted.

    def reset(self) -> bool:
        self.call("reset", *self._options())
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
        listed = output_of("probe-rs list", [self.program(), "list"], self.settings.timeout)
        # A line is "[0]: J-Link -- 1366:1015:000683012345 (J-Link)", or has 1366:1015-0.
        for usb, serial in re.findall(r" -- (\w{4}:\w{4})(?:-\d+)?:(.+?) \(", listed):
            if probe_key(serial) == probe_key(self.probe):
                return f"{usb}:{serial}"
        raise BenchError(f"probe-rs: {NO_PROBE.format(probe=self.probe)}")
