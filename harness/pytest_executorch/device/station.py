"""A target with its settings, and the devices that those give."""

from dataclasses import replace
from functools import cached_property

from ..cache import Cache
from ..config.settings import NO_LAUNCHER, NPU_MODEL, Settings
from ..config.target import Target, kernel_family
from ..config.target_files import load_target
from ..errors import ConfigError
from ..firmware.executorch.host import host_obstacle
from ..releases import release_in_use
from ..rules.kernels.call import Chip
from .device import Device, DeviceInfo
from .firmware_device import FirmwareDevice, describe_rules
from .interpreter.program import Kernels
from .npu.device import NpuModel, unmodelled

HOST_STAGES_ONLY = "nothing runs on a device; only the quantize, audit and lower stages are checked"


class Station:
    def __init__(self, target: Target, settings: Settings, kernels: Kernels | None = None) -> None:
        """Raises ConfigError for whatever is missing. The launcher 'none' needs nothing.

        `kernels` are Python's, which run beside the model of the NPU.
        """
        self.target, self.settings, self.cache = target, settings, Cache(settings.cache_dir)
        self.device: FirmwareDevice | None = None
        self._npu_model = NpuModel(target, kernels)
        if settings.launcher not in (NO_LAUNCHER, NPU_MODEL):
            self.device = FirmwareDevice(target, settings, self.cache)
            self.info = self.device.info
        elif settings.gdb:
            raise ConfigError(f"the {settings.launcher} launcher cannot hold a run for GDB")
        elif settings.launcher == NPU_MODEL:
            if reason := unmodelled(target) or (
                settings.runtime and "it runs no firmware, so it has no runtime to choose"
            ):
                raise ConfigError(f"the {NPU_MODEL} launcher cannot serve, since {reason}")
            self.info = self._npu_model.info
        else:
            self.info = DeviceInfo(
                target.name,
                target.cpu,
                NO_LAUNCHER,
                HOST_STAGES_ONLY,
                "none",
                f"no firmware is built; {describe_rules(target, settings)}",
            )

    @property
    def own_device(self) -> Device | None:
        return self._npu_model if self.settings.launcher == NPU_MODEL else self.device

    @property
    def has_npu(self) -> bool:
        return self.device.launcher.has_npu if self.device else self.own_device is not None

    @property
    def stand_in(self) -> Device | None:
        """For an Ethos-U program, where QEMU was only chosen for want of an FVP or a board."""
        settings = self.settings
        is_free = not (
            settings.launcher or settings.runtime or settings.gdb or self.target.firmware
        )
        return (
            self._npu_model
            if is_free and self.info.launcher == "qemu" and not unmodelled(self.target)
            else None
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
