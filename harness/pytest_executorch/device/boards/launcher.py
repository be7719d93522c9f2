"""The board launcher: takes a board for each job, and another if that one fails."""

import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...config.inventory import Board, Inventory
from ...config.target import Target
from ...errors import BenchError
from ...firmware.image import Image, Link
from ...protocol.messages import Counter
from ..launcher import Delivery, Order
from ..qemu import describe_machine
from .held_board import HeldBoard, can_serve
from .labgrid import LabgridPool
from .lease import BoardPool
from .pool import LocalPool


@dataclass
class _Wish:
    order: Order
    exact: dict[Link, Image]
    run_started: float
    failures: dict[str, str] = field(default_factory=dict)
    _judged: dict[str, bool] = field(default_factory=dict)

    def is_served_by(self, image: Image | None) -> bool:
        if image is None:
            return False
        if image.identity not in self._judged:
            serves = any(can_serve(image, exact, self.order) for exact in self.exact.values())
            self._judged[image.identity] = serves
        return self._judged[image.identity]


class BoardLauncher:
    name = "board"

    def __init__(self, target: Target, inventory: Inventory, boards: Sequence[Board]) -> None:
        self._target = target
        self._links: set[Link] = {board.link for board in boards}
        self._started = time.time()
        attached = [board for board in boards if board.labgrid is None]
        self._pools: list[BoardPool] = [
            LocalPool(inventory, attached),
            *(LabgridPool(inventory, board) for board in boards if board.labgrid),
        ]
        self.has_npu = target.npu is not None and not any(board.virtual for board in boards)
        self.description = self._describe(boards)

    def execute(self, order: Order) -> Delivery:
        query = _Wish(order, {link: order.runner(link) for link in self._links}, self._started)
        for pool in self._pools:
            while True:
                with pool.lease(query) as lease:
                    if lease is None:
                        break
                    board, exact = lease.board, query.exact[lease.board.link]
                    try:
                        served = HeldBoard(lease, order, exact).serve()
                    except BenchError as error:
                        query.failures[board.name] = str(error)
                        continue
                return Delivery(
                    served.transcript,
                    exact,
                    Counter.DWT,
                    running=None if served.image.identity == exact.identity else served.image,
                    board=board.name,
                    flashed=served.flashed,
                    description=self._describe([board]),
                )
        causes = "\n".join(
            f"{name}:\n{textwrap.indent(cause, '  ')}" for name, cause in query.failures.items()
        )
        raise BenchError(f"no usable {self._target.name} board is left.\n{causes}")

    def _describe(self, boards: Sequence[Board]) -> str:
        real = [_label(board) for board in boards if not board.virtual]
        virtual = [_label(board) for board in boards if board.virtual]
        parts = [", ".join(real)] if real else []
        if virtual:
            machine = describe_machine(self._target.qemu) if self._target.qemu else "an emulator"
            npu = "; no NPU" if self._target.npu else ""
            parts.append(f"virtual, not hardware: {', '.join(virtual)} on {machine}{npu}")
        return "; ".join(parts)


def _label(board: Board) -> str:
    return f"{board.name} through labgrid" if board.labgrid else board.name
