"""A user's own commands."""

from pathlib import Path

from ....errors import ConfigError
from .base import IMAGE, Flasher, workspace
from .blocks import blocks


class UserCommand(Flasher):
    def flash(self, elf: Path) -> None:
        with workspace(elf) as folder:
            files = {"elf": folder / IMAGE, "bin": folder / "image.bin"}
            if any("{bin}" in word for word in self.settings.flash):
                files["bin"].write_bytes(self._raw_image(elf))
            self.lease.run("flash", self.settings.flash, self.settings.timeout, **files)

    def reset(self) -> bool:
        if self.settings.reset:
            self.lease.run("reset", self.settings.reset, self.settings.timeout)
        return bool(self.settings.reset)

    def _raw_image(self, elf: Path) -> bytes:
        first, *others = found = blocks(elf, self.lease.target)
        if others:
            regions = " and ".join(block.region for block in found)
            raise ConfigError(f"{{bin}} cannot hold an image that lies in {regions}: use {{elf}}")
        return first.data
