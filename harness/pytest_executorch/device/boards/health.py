"""The condition of each board in an inventory. It greets free boards, and never flashes one."""

import time
from contextlib import closing
from dataclasses import dataclass

from ...config.inventory import Board, Inventory
from ...errors import HarnessError
from ..serial_link import SerialLink
from .board_port import BoardPort
from .labgrid import LabgridPool
from .lease import Lease
from .records import BoardRecord, StateFolder

_GREETING_SECONDS = 1.0


@dataclass(frozen=True)
class Health:
    name: str
    target: str
    condition: str
    holder: str = ""
    is_reachable: bool = True


def examine(inventory: Inventory) -> list[Health]:
    state = StateFolder(inventory)
    found = []
    for board in inventory.boards:
        try:
            if board.labgrid:
                found += _examine_places(inventory, state, board)
            else:
                found.append(_examine_board(inventory, state, board))
        except HarnessError as error:
            target = inventory.targets[board.name].name
            found.append(Health(board.name, target, str(error), is_reachable=False))
    return found


def _examine_board(inventory: Inventory, state: StateFolder, board: Board) -> Health:
    target = inventory.targets[board.name]
    with state.try_lock(board) as is_free:
        record = state.record(board).read()
        if not is_free:
            holder = f"{record.holder}, for {time.time() - record.held_at:.0f} s"
            return Health(board.name, target.name, "in use", holder)
        if board.link != "serial":
            return Health(board.name, target.name, "free; it has no port" + _history(record))
        lease = Lease(board, target, state.record(board), inventory.path.parent)
        with closing(BoardPort(lease)) as port:
            port.open(patience=0)
            hello = SerialLink(port).greet(_GREETING_SECONDS).hello
    if hello is None:
        condition = "no runner answers; the next test flashes one"
    elif record.image and record.image.identity == hello.identity:
        condition = f"ready, with {', '.join(record.image.operators) or 'no operators'}"
    else:
        condition = "ready, with an image from elsewhere"
    return Health(board.name, target.name, condition + _history(record))


def _examine_places(inventory: Inventory, state: StateFolder, board: Board) -> list[Health]:
    assert board.labgrid is not None
    target = inventory.targets[board.name].name
    places = LabgridPool(inventory, board).places()
    return [
        Health(
            f"{board.name}: {place.name}",
            target,
            ("in use" if place.holder else "free")
            + _history(state.place_record(board.labgrid, place.name).read()),
            place.holder or "",
        )
        for place in places
    ] or [Health(board.name, target, "no labgrid place has its tags", is_reachable=False)]


def _history(record: BoardRecord) -> str:
    if record.set_aside_at is not None:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.set_aside_at))
        return f"\nset aside at {when}; a new run tries it again: {record.reason}"
    if record.failed_jobs:
        return f"\nits last job failed: {record.reason}"
    return f"\nin its last job, {record.advice}" if record.advice else ""
