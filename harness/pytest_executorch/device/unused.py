"""Finds what was given for a run, and serves none of its targets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..config.settings import NO_LAUNCHER, NPU_MODEL, Settings
from ..errors import ConfigError
from ..firmware.application.fixed_runtime import FixedRuntime
from ..firmware.custom.runtime import base_of, sdk_of
from ..firmware.executorch.sdk import Sdk, read_folder
from ..firmware.select import find_sdk
from .boards.launcher import BoardLauncher
from .firmware_device import FirmwareDevice
from .fvp import FvpLauncher
from .station import Station


def unused_settings(settings: Settings, stations: Sequence[Station]) -> Iterator[str]:
    """A sentence for each SDK, FVP, inventory and set of board tags that nothing runs on."""
    devices = [one.device for one in stations if one.device]
    sdks = [sdk for one in devices if (sdk := _sdk_behind(one, settings))]
    taken = {root.resolve() for sdk in sdks for root in (sdk.root, *sdk.lenders)}
    for folder in settings.sdks:
        if folder.expanduser().resolve() not in taken:
            yield f"the SDK {folder} went unused: {_why_no_sdk(folder, settings, stations)}"

    launchers = [device.launcher for device in devices]
    instead = ", ".join(f"{one.target.name} runs on {one.info.launcher}" for one in stations)
    if settings.fvp and not any(isinstance(one, FvpLauncher) for one in launchers):
        yield f"the FVP {settings.fvp} went unused: {instead}"
    if not any(isinstance(one, BoardLauncher) for one in launchers):
        if settings.boards:
            yield f"the inventory {settings.boards} went unused: {instead}"
        elif settings.board_tags:
            yield f"the board tags ({', '.join(settings.board_tags)}) went unused: {instead}"


def _sdk_behind(device: FirmwareDevice, settings: Settings) -> Sdk | None:
    """A fixed image holds the libraries already, and the same options may have built it."""
    if isinstance(base_of(device.runtime), FixedRuntime) and device.runtime.name == "executorch":
        return find_sdk(settings.sdks, device.target)
    return sdk_of(device.runtime)


def _why_no_sdk(folder: Path, settings: Settings, stations: Sequence[Station]) -> str:
    if settings.launcher == NO_LAUNCHER:
        return "only the stages on the host were asked for"
    if settings.launcher == NPU_MODEL:
        return "the model of the NPU runs no firmware"
    if settings.runtime == "bundled":
        return "the bundled runtime was insisted on"
    try:
        processor = read_folder(folder).processor
    except ConfigError as error:  # Only a Cortex-M target would have opened it.
        return str(error)
    targets = ", ".join(f"{one.target.name} ({one.target.cpu})" for one in stations)
    return f"it was built for {processor}, and was not chosen for {targets}"
