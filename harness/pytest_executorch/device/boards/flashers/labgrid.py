"""Flashes a labgrid place with `labgrid-client bootstrap`."""

from pathlib import Path

import yaml

from ....errors import ConfigError
from .base import IMAGE, Flasher, workspace
from .openocd import NO_SERVERS, script_lines, tcl_word


class LabgridBootstrap(Flasher):
    optional_keys = ("config", "environment")

    def flash(self, elf: Path) -> None:
        with workspace({IMAGE: elf.read_bytes()}) as folder:
            if self.settings.environment:
                environment = self.lease.folder / self.settings.environment
            else:
                environment = folder / "environment.yaml"
                environment.write_text(yaml.safe_dump(self._openocd_on_exporter()))
            command = (*self.lease.client, "--config={file}", "bootstrap", "{elf}")
            timeout = self.settings.timeout
            self.lease.run(
                "labgrid bootstrap", command, timeout, file=environment, elf=folder / IMAGE
            )

    def reset(self) -> bool:
        return False

    def _openocd_on_exporter(self) -> dict[str, object]:
        names = self.settings.config or self.names.openocd
        scripts = script_lines(names)
        if self.probe:
            scripts.append(f"adapter serial {tcl_word(self.probe)}")
        elif any("cmsis-dap" in name for name in names):
            raise ConfigError(
                "OpenOCD ignores the USB location by which labgrid picks a CMSIS-DAP probe, and "
                f"could flash another board. Give the place {self.lease.board.name} the tag "
                "probe=SERIAL, or use the gdb or command flasher. Raspberry Pi's Debug Probe needs "
                "one of those two, since labgrid does not export it."
            )
        # labgrid passes each line through str.format.
        setup = [line.replace("{", "{{").replace("}", "}}") for line in (*scripts, *NO_SERVERS)]
        commands = [*setup, "program {{{filename}}} verify reset exit"]
        place = {
            "resources": {"RemotePlace": {"name": self.lease.board.name}},
            "drivers": {"OpenOCDDriver": {"load_commands": commands}},
        }
        return {"targets": {"main": place}}
