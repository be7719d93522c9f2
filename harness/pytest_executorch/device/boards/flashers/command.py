"""A user's own commands."""

from pathlib import Path

from ....errors import ConfigError
from ....firmware.image import blocks
from .base import IMAGE, Flasher, workspace


class UserCommand(Flasher):
    needed_keys = ("flash",)
    optional_keys = ("reset",)

    def flash(self, elf: Path) -> None:
        with workspace({IMAGE: elf.read_bytes()}) as folder:
            files = {"elf": folder / IMAGE, "bin": folder / "image.bin"}
            if any("{bin}" in word for word in self.settings.flash):
                files["bin"].write_bytes(self._raw_image(elf))
            self.lease.run("flash", self.settings.flash, self.settings.timeout, **files)

    def reset(self) -> bool:
        return self.lease.run("reset", self.settings.reset, self.settings.timeout)

    def _raw_image(self, elf: Path) -> bytes:
        first, *others = found = blocks(elf, self.lease.target)
        if others:
            regions = " and ".join(block.region for block in found)
            raise ConfigError(f"{{bin}} cannot hold an image that lies in {regions}: use {{elf}}")
        return first.data
