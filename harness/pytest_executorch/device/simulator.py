"""A QEMU that stays up. Its GDB server resets the machine and loads each job's image."""

import os
import re
import shutil
import socket
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import psutil

from .. import process
from ..config.target import Region, Target
from ..errors import BenchError
from ..firmware.image import Block, Image, blocks
from ..protocol.messages import POISON
from ..protocol.transcript import Transcript
from .semihosting import LOG_FILE, FileLink, printed_by

_STAY_UP_FILE = "stay-up"  # The runner waits after a job if it finds this, rather than exit.
_ANSWER_SECONDS = 60
_PACKET = re.compile(rb"\$([^#]*)#..")
_BYTES_A_PACKET = 2000
_PACKETS_AT_ONCE = 32  # Their answers have to fit in the socket, or both sides would wait.
_REMEMBERED_IMAGES = 16
_LARGEST_POISONED = 16 << 20
# Too large to fill for each job, so it lies in a sparse file that is emptied instead.
_MAIN_MEMORY = {"mps3-an547": Region(origin=0x60000000, size="2G" if sys.maxsize >> 32 else "1G")}
# QEMU keeps the code that it translated for every earlier image, by default up to a gigabyte.
_BOUNDED_CODE = ("-accel", "tcg,tb-size=32")
_OPTIONS_THAT_WE_NEED = {"s", "S", "gdb", "device", "kernel", "m", "M", "machine", "accel"}


def can_stay_up(target: Target) -> bool:
    """Whether all of the target's memory can be wiped, and its own arguments leave us free to."""
    assert target.qemu
    main = _MAIN_MEMORY.get(target.qemu.machine)
    is_free = _OPTIONS_THAT_WE_NEED.isdisjoint(word.lstrip("-") for word in target.qemu.arguments)
    return is_free and all(
        region.size <= _LARGEST_POISONED or (main and main.origin <= region.origin < main.end)
        for region in target.memory.values()
    )


class Simulator:
    """It ends with `close`, when it is collected, or with this process, whichever comes first."""

    def __init__(self, command: process.Command, target: Target) -> None:
        stack = ExitStack()
        self.close = weakref.finalize(self, _release, stack, os.getpid())
        self._target = target
        # A runner's path names its content, and many tests share a runner.
        self._blocks = lru_cache(_REMEMBERED_IMAGES)(partial(blocks, target=target))
        self._folder = Path(tempfile.mkdtemp(prefix="hil-"))
        stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
        self._server, theirs = map(stack.enter_context, socket.socketpair())
        self._server.settimeout(_ANSWER_SECONDS)
        self._main_memory = stack.enter_context((self._folder / "main.bin").open("wb"))
        gdb = ("-S", "-chardev", f"socket,id=gdb,fd={theirs.fileno()}", "-gdb", "chardev:gdb")
        (self._folder / _STAY_UP_FILE).touch()
        with (self._folder / LOG_FILE).open("wb") as log, theirs:
            whole = [*command, *_BOUNDED_CODE, *gdb, *self._memory_options()]
            started = process.spawn(whole, output=log, cwd=self._folder, pass_fds=[theirs.fileno()])
            self._child = stack.enter_context(started)
        self._is_clean = False

    @property
    def is_reusable(self) -> bool:
        if not self._is_clean or self._child.poll() is not None or not self._folder.is_dir():
            return False
        # A process that was killed cannot be reaped until the last of its threads has ended.
        return psutil.Process(self._child.pid).status() != psutil.STATUS_ZOMBIE

    def run(self, image: Image, transcript: Transcript, timeout: float) -> None:
        self._is_clean = False
        self._reset()
        for block in self._blocks(image.elf):
            writes = _writes(block)
            while batch := [*islice(writes, _PACKETS_AT_ONCE)]:
                self._ask(*batch)
        with FileLink(self._folder, transcript, as_pipes=True).opened() as link:
            self._send(f"c{image.entry_point:x}")
            link.follow("QEMU", self._child, timeout)
            if not transcript.unanswered and link.hang_up(_ANSWER_SECONDS):
                self._server.sendall(b"\3")  # Stops the core.
                is_stopped = self._answers(1)[0].startswith(b"T")
                # After a step QEMU drops its translated code at once, and not block by block.
                self._send("s")
                self._is_clean = self._answers(1)[0].startswith(b"T") and is_stopped

    def _memory_options(self) -> list[str]:
        assert self._target.qemu
        options = []
        if main := _MAIN_MEMORY.get(self._target.qemu.machine):
            backend = f"memory-backend-file,id=main,size={main.size},mem-path=main.bin,share=on"
            options += ["-object", backend, "-machine", "memory-backend=main"]
        # QEMU writes a loader's bytes again at every reset.
        for number, region in enumerate(self._target.memory.values()):
            if region.size <= _LARGEST_POISONED:
                (self._folder / f"{number}.bin").write_bytes(bytes([POISON]) * region.size)
                options += [
                    "-device",
                    f"loader,file={number}.bin,addr={region.origin},force-raw=on",
                ]
        return options

    def _reset(self) -> None:
        self._ask("qAttached", wanted="1")  # Answered only once QEMU has read its files.
        for path in self._folder.glob("*.bin"):
            path.unlink()
        size = self._main_memory.seek(0, os.SEEK_END)
        self._main_memory.truncate(0)
        self._main_memory.truncate(size)
        self._ask(f"qRcmd,{b'system_reset'.hex()}")

    def _ask(self, *requests: str, wanted: str = "OK") -> None:
        self._send(*requests)
        for request, answer in zip(requests, self._answers(len(requests)), strict=True):
            if answer != wanted.encode():
                raise BenchError(f"QEMU answered {answer!r} to the GDB request {request[:20]}")

    def _send(self, *requests: str) -> None:
        packets = map(str.encode, requests)
        self._server.sendall(b"".join(b"$%b#%02x" % (one, sum(one) % 256) for one in packets))

    def _answers(self, count: int) -> list[bytes]:
        received = b""
        while len(found := _PACKET.findall(received)) < count:
            try:
                piece = self._server.recv(4096)
            except ConnectionResetError:
                piece = b""
            if not piece:
                raise BenchError(f"QEMU ended early{printed_by('It', self._folder)}")
            received += piece
        return found[-count:]


def _writes(block: Block) -> Iterator[str]:
    for at in range(0, len(block.data), _BYTES_A_PACKET):
        data = block.data[at : at + _BYTES_A_PACKET]
        yield f"M{block.address + at:x},{len(data):x}:{data.hex()}"


def _release(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A forked process leaves its parent's simulator alone.
        stack.close()
