"""Lends the boards that are attached to this host, one holder at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ...config.inventory import Board, Inventory
from ...errors import BenchError
from ...progress import announce
from ..polling import polls
from ..serial_port import other_users
from .lease import BoardQuery, Lease
from .records import StateFolder

_POLL_SECONDS = 0.03


class LocalPool:
    def __init__(self, inventory: Inventory, boards: Sequence[Board]) -> None:
        self._inventory = inventory
        self._boards = {board.name: board for board in boards}
        self._state = StateFolder(inventory)

    @contextmanager
    def lease(self, query: BoardQuery) -> Iterator[Lease | None]:
        with ExitStack() as held:
            with announce(f"waiting for one of the boards {', '.join(self._boards)}"):
                taken = self._take(query, held)
            if taken is None:
                yield None
                return
            board, locks = taken
            record = self._state.record(board)
            record.note_holder(board.name)
            target = self._inventory.targets[board.name]
            yield Lease(board, target, record, self._inventory.path.parent, locks=locks)

    def _take(self, query: BoardQuery, held: ExitStack) -> tuple[Board, tuple[int, ...]] | None:
        for _ in polls(self._inventory.wait, _POLL_SECONDS):
            if not (usable := self._usable(query)):
                return None
            for board in usable:
                with ExitStack() as attempt:
                    locks = attempt.enter_context(self._state.try_lock(board))
                    # Its last holder may have set it aside just now.
                    if locks and board in self._usable(query):
                        held.push(attempt.pop_all())
                        return board, locks
        raise self._all_busy(usable)

    def _usable(self, query: BoardQuery) -> list[Board]:
        records = {name: self._state.record(board).read() for name, board in self._boards.items()}
        return [self._boards[name] for name in query.shortlist(records)]

    def _all_busy(self, boards: list[Board]) -> BenchError:
        holders = (f"  {board.name} is held by {self._holder(board)}" for board in boards)
        return BenchError(
            f"no board came free within {self._inventory.wait:g} s "
            f"('wait' in {self._inventory.path}):\n" + "\n".join(holders)
        )

    def _holder(self, board: Board) -> str:
        holder = self._state.record(board).read().holder
        users = ", ".join(other_users(str(self._state.lock_files(board)[0])))
        return f"{holder}; its lock is open in {users}" if users else holder
