"""A target with its settings, and the devices that those give."""

from dataclasses import replace
from functools import cached_property

from ..cache import Cache
from ..config.settings import NO_LAUNCHER, Settings
from ..config.target import Target, kernel_family
from ..config.target_files import load_target
from ..errors import ConfigError
from ..firmware.executorch.host import host_obstacle
from ..releases import release_in_use
from ..rules.kernels.call import Chip
from .device import DeviceInfo
from .firmware_device import FirmwareDevice, describe_rules

HOST_STAGES_ONLY = "nothing runs on a device; only the quantize, audit and lower stages are checked"


class Station:
    def __init__(self, target: Target, settings: Settings) -> None:
        """Raises ConfigError for whatever is missing. The launcher 'none' needs nothing."""
        self.target, self.settings, self.cache = target, settings, Cache(settings.cache_dir)
        self.device: FirmwareDevice | None = None
        if settings.launcher != NO_LAUNCHER:
            self.device = FirmwareDevice(target, settings, self.cache)
            self.info = self.device.info
        elif settings.gdb:
            raise ConfigError(f"the {NO_LAUNCHER} launcher cannot hold a run for GDB")
        else:
            self.info = DeviceInfo(
                target.name,
                target.cpu,
                NO_LAUNCHER,
                HOST_STAGES_ONLY,
                "none",
                f"no firmware is built; {describe_rules(target, settings)}",
            )

    @cached_property
    def cross_checker(self) -> FirmwareDevice | None:
        """ExecuTorch's own kernels on the host, for what the bundled runtime cannot see."""
        if self.info.runtime != "bundled" or not self.settings.cross_check or host_obstacle():
            return None
        settings = replace(self.settings, launcher=None, runtime=None, gdb=False)
        return FirmwareDevice(load_target("host"), settings, self.cache)

    @property
    def chip(self) -> Chip | None:
        """The real kernels that a check here stands for."""
        if self.target.native or not self.settings.rules:
            return None
        return Chip(kernel_family(self.target.cpu), release_in_use())

    def close(self) -> None:
        if self.device:
            self.device.launcher.close()
