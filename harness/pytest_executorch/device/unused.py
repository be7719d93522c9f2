"""Finds what was given for a run, and serves none of its targets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..config.settings import Settings
from ..errors import ConfigError
from ..firmware.custom.runtime import CustomRuntime
from ..firmware.executorch.sdk import read_sdk
from ..firmware.executorch.sdk_runtime import SdkRuntime
from .boards.launcher import BoardLauncher
from .device import Device
from .fvp import FvpLauncher


def unused_settings(settings: Settings, devices: Sequence[Device]) -> Iterator[str]:
    """A sentence for each SDK, FVP, inventory and set of board tags that nothing runs on."""
    runtimes = [device.runtime for device in devices]
    runtimes = [one.base if isinstance(one, CustomRuntime) else one for one in runtimes]
    taken = {runtime.sdk.root.resolve() for runtime in runtimes if isinstance(runtime, SdkRuntime)}
    for folder in settings.sdks:
        if folder.expanduser().resolve() not in taken:
            yield f"the SDK {folder} went unused: {_why_no_sdk(folder, settings, devices)}"

    launchers = [device.launcher for device in devices]
    instead = ", ".join(f"{one.target.name} runs on {one.launcher.name}" for one in devices)
    if settings.fvp and not any(isinstance(one, FvpLauncher) for one in launchers):
        yield f"the FVP {settings.fvp} went unused: {instead}"
    if not any(isinstance(one, BoardLauncher) for one in launchers):
        if settings.boards:
            yield f"the inventory {settings.boards} went unused: {instead}"
        elif settings.board_tags:
            yield f"the board tags ({', '.join(settings.board_tags)}) went unused: {instead}"


def _why_no_sdk(folder: Path, settings: Settings, devices: Sequence[Device]) -> str:
    if settings.runtime == "bundled":
        return "the bundled runtime was insisted on"
    try:
        processor = read_sdk(folder).processor
    except ConfigError as error:  # Only a Cortex-M target would have opened it.
        return str(error)
    targets = ", ".join(f"{one.target.name} ({one.target.cpu})" for one in devices)
    return f"it was built for {processor}, and was not chosen for {targets}"
