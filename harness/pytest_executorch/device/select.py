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
    if wanted in (None, "board"):
        if launcher := _listed_boards(target, settings):
            return launcher
        if wanted or target.board or (target.uart and not (target.qemu or target.fvp)):
            raise _no_board(target, settings)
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


def _listed_boards(target: Target, settings: Settings) -> Launcher | None:
    if settings.boards is None:
        return None
    # Imported late, so that a run with no boards does not load pyserial and the flashers.
    from ..config.inventory import load_inventory
    from .boards.launcher import BoardLauncher

    inventory = load_inventory(settings.boards)
    listed = inventory.boards_for(target)
    tags = {tag.lower() for tag in settings.board_tags}
    chosen = [board for board in listed if tags <= {board.name.lower(), *board.tags}]
    if listed and not chosen:
        raise ConfigError(
            f"no {target.name} board in {settings.boards} has the tags {', '.join(sorted(tags))}"
        )
    return BoardLauncher(target, inventory, chosen) if chosen else None


def _no_board(target: Target, settings: Settings) -> ConfigError:
    where = f" in {settings.boards}" if settings.boards else ""
    lines = [
        f"no {target.name} board is listed{where}. Give --hil-boards an inventory that has one; "
        "`et-hil boards --draft FILE` starts one."
    ]
    if target.qemu and target.uart:
        lines.append(
            f"With no hardware, `et-hil virtual-boards --target {target.name} --out FILE` emulates "
            "boards, and --hil-launcher=qemu runs the target with no serial port."
        )
    elif target.board:
        lines.append("QEMU has no model of it, so `et-hil virtual-boards` cannot emulate one.")
    return ConfigError("\n".join(lines))
