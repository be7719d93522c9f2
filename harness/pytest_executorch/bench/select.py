"""Chooses a target's launcher. One that was asked for and is absent is an error."""

from ..config.settings import Settings
from ..config.target import Target
from ..errors import ConfigError
from .fvp import FvpLauncher, find_fvp
from .launcher import Launcher
from .native import NativeLauncher
from .qemu import QemuLauncher


def select_launcher(target: Target, settings: Settings) -> Launcher:
    wanted = settings.launcher
    if target.native or wanted == "native":
        if not target.native or wanted not in (None, "native"):
            raise ConfigError(f"the {wanted} launcher cannot run the target {target.name}")
        return NativeLauncher()
    if wanted == "board":
        raise ConfigError(f"no {target.name} board is listed: give an inventory with --hil-boards")
    if wanted in (None, "fvp"):
        if executable := find_fvp(target, settings.fvp):
            return FvpLauncher(target, executable)
        if target.fvp and (wanted or settings.fvp):
            raise ConfigError(
                f"no FVP for {target.name} was found: put {target.fvp.executables[0]} on PATH, "
                "or give its place with --hil-fvp"
            )
        if wanted:
            raise ConfigError(f"there is no FVP for {target.name}: its file has no 'fvp' key")
    return QemuLauncher(target)
