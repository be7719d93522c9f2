"""Flashes a labgrid place with `labgrid-client bootstrap`."""

from pathlib import Path

import yaml

from .base import IMAGE, Flasher, workspace
from .openocd import NO_SERVERS, tcl_word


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
        scripts = (
            f"script {tcl_word(name)}" for name in self.settings.config or self.names.openocd
        )
        # labgrid passes each line through str.format.
        setup = [line.replace("{", "{{").replace("}", "}}") for line in (*scripts, *NO_SERVERS)]
        commands = [*setup, "program {{{filename}}} verify reset exit"]
        place = {
            "resources": {"RemotePlace": {"name": self.lease.board.name}},
            "drivers": {"OpenOCDDriver": {"load_commands": commands}},
        }
        return {"targets": {"main": place}}
