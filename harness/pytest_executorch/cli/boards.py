"""`et-hil boards` and `et-hil virtual-boards`."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ..config.inventory import load_inventory
from ..config.target_files import load_target, shipped_targets
from ..device.boards.discovery import discover, draft_inventory
from ..device.boards.health import examine
from ..device.boards.virtual import virtual_rack
from ..errors import ConfigError
from ..files import ALREADY_CHECKED, remove_if_ours, require_replaceable, write_atomically
from .common import Commands, print_table

_MOST_VIRTUAL_BOARDS = 64
_VIRTUAL_MARK = "# Written by `et-hil virtual-boards`"


def add_commands(subparsers: Commands) -> None:
    boards = subparsers.add_parser(
        "boards",
        help="find probes and ports, or show each board's health and holder",
        description="With no inventory, lists the probes and serial ports on USB. With one, "
        "shows each board's health and holder, and fails if a board cannot be reached.",
    )
    choice = boards.add_mutually_exclusive_group()
    choice.add_argument("inventory", nargs="?", type=Path, help="the file for --hil-boards")
    choice.add_argument("--draft", type=Path, metavar="FILE", help="write a new inventory")
    boards.add_argument("--target", metavar="NAME", help="the target of the drafted boards")
    boards.set_defaults(run=_boards)

    virtual = subparsers.add_parser(
        "virtual-boards",
        help="run emulated boards",
        description="Starts boards on QEMU, writes their inventory once they are ready, "
        "and runs until stopped.",
    )
    virtual.add_argument("--target", required=True, metavar="NAME", help="a name or a YAML file")
    virtual.add_argument("--count", type=int, default=1, metavar="N", help="default: 1")
    virtual.add_argument("--out", required=True, type=Path, metavar="FILE", help="the inventory")
    virtual.set_defaults(run=_virtual_boards)


def _boards(args: argparse.Namespace) -> int:
    if args.inventory:
        return _show_health(args.inventory)
    devices = discover()
    if devices:
        rows = (
            (d.probe_kind or "-", d.product, d.usb, d.serial_number, "\n".join(d.ports))
            for d in devices
        )
        print_table(("Probe", "Product", "USB", "Serial number", "Ports"), rows)
    else:
        print("No debug probe with a serial port is on USB. `et-hil virtual-boards` needs none.")
    if args.draft:
        if not any(device.probe_kind for device in devices):
            raise ConfigError("there is no probe to draft an inventory from")
        if args.draft.exists():
            raise ConfigError(f"{args.draft} exists already: choose another name, or remove it")
        draft = draft_inventory(devices, args.target and _target_text(args.target))
        write_atomically(args.draft, draft, ALREADY_CHECKED)
        print(f"Wrote {args.draft}. Check it with: et-hil boards {args.draft}")
    return 0


def _show_health(path: Path) -> int:
    found = examine(load_inventory(path))
    rows = ((board.name, board.target, board.condition, board.holder or "-") for board in found)
    print_table(("Board", "Target", "Health", "Holder"), rows)
    return 0 if all(board.is_reachable for board in found) else 1


def _virtual_boards(args: argparse.Namespace) -> int:
    if not 1 <= args.count <= _MOST_VIRTUAL_BOARDS:
        raise ConfigError(f"--count must be from 1 to {_MOST_VIRTUAL_BOARDS}, not {args.count}")
    target, out, mark = load_target(args.target), args.out, _VIRTUAL_MARK.encode()
    require_replaceable(out, mark)
    remove_if_ours(out, mark)  # Scripts take the file's appearance to mean that boards are ready.
    # Handled here even if a shell that started this in the background has SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with virtual_rack(target, args.count) as rack:
        try:
            inventory = rack.inventory(_target_text(args.target))
            write_atomically(out, f"{_VIRTUAL_MARK}; valid while it runs.\n{inventory}", mark)
            print(f"{args.count} virtual {target.name} ready. In another terminal:")
            print(f"  pytest --target={args.target} --hil-boards={out}")
            print("Stop with Ctrl-C.", flush=True)
            while True:
                rack.answer_switches()
        finally:
            with suppress(ConfigError):
                remove_if_ours(out, mark)


def _target_text(target: str) -> str:
    """A target as an inventory in any folder can name it."""
    load_target(target)
    is_shipped = target.lower() in shipped_targets()
    return target.lower() if is_shipped else str(Path(target).expanduser().absolute())
