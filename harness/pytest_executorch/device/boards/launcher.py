"""The board launcher: takes a board for each job, and another if that one fails."""

import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...config.inventory import Board, load_inventory
from ...config.settings import Settings
from ...config.target import Target
from ...errors import BenchError, ConfigError
from ...firmware.image import Image
from ..launcher import Connection, Job, JobResult, Launcher
from ..qemu import describe_machine
from .debugging import debuggable
from .held_board import HeldBoard
from .labgrid import LabgridPool
from .lease import BoardPool, BoardQuery
from .pool import LocalPool


class BoardLauncher(Launcher):
    name = "board"
    default_timeout = 120
    can_hold = True

    def __init__(self, target: Target, settings: Settings) -> None:
        super().__init__(target, settings)
        inventory = settings.boards and load_inventory(settings.boards)
        if not inventory or not (listed := inventory.boards_for(target)):
            raise _no_board(target, settings)
        tags = {tag.lower() for tag in settings.board_tags}
        boards = [board for board in listed if tags <= {board.name.lower(), *board.tags}]
        if not boards:
            wanted = ", ".join(sorted(tags))
            raise ConfigError(f"no {target.name} board in {settings.boards} has the tags {wanted}")
        boards = debuggable(boards) if settings.gdb else boards
        self._started = time.time()
        self._exact_only = settings.exact_image
        self._pools: list[BoardPool] = [
            LocalPool(inventory, [board for board in boards if board.labgrid is None]),
            *(LabgridPool(inventory, board) for board in boards if board.labgrid),
        ]
        self.links = tuple({board.link for board in boards})
        self.has_npu = target.npu is not None and not any(board.virtual for board in boards)
        self.description = self._describe(boards)

    def open(self, image: Image, *others: Image) -> Connection:
        return _BoardConnection(self, (image, *others))

    def run(self, job: Job, images: Sequence[Image]) -> JobResult:
        query = BoardQuery(job, images, self._started, self._exact_only)
        for pool in self._pools:
            while True:
                with pool.lease(query) as lease:
                    if lease is None:
                        break
                    exact = images[self.links.index(lease.board.link)]
                    try:
                        held = HeldBoard(lease, job, exact, self.timeout, self._exact_only)
                        result = held.serve()
                        return replace(result, description=self._describe([lease.board]))
                    except BenchError as error:
                        query.failures[lease.board.name] = str(error)
        causes = "\n".join(
            f"{name}:\n{textwrap.indent(cause, '  ')}" for name, cause in query.failures.items()
        )
        raise BenchError(f"no usable {self.target.name} board is left.\n{causes}")

    def _describe(self, boards: Sequence[Board]) -> str:
        real = [_label(board) for board in boards if not board.virtual]
        virtual = [_label(board) for board in boards if board.virtual]
        parts = [", ".join(real)] if real else []
        if virtual:
            machine = describe_machine(self.target.qemu) if self.target.qemu else "an emulator"
            npu = "; no NPU" if self.target.npu else ""
            parts.append(f"virtual, not hardware: {', '.join(virtual)} on {machine}{npu}")
        return "; ".join(parts)


@dataclass(frozen=True)
class _BoardConnection(Connection):
    """It holds a board only during a job, so that others can use it while the host compares."""

    launcher: BoardLauncher
    images: tuple[Image, ...]

    def run(self, job: Job) -> JobResult:
        return self.launcher.run(job, self.images)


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


def _label(board: Board) -> str:
    return f"{board.name} through labgrid" if board.labgrid else board.name
