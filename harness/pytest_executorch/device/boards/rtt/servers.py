"""How OpenOCD and pyOCD are made to serve a channel, and what their output means."""

import re
import signal
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil
import yaml

from ....errors import ConfigError
from ....protocol.frames import MAX_PAYLOAD, Frame
from ..flashers.base import Tool
from ..flashers.openocd import OpenOcd
from ..flashers.probes import PyOcd
from ..lease import output_of
from ..loopback import free_port

# A ring keeps one byte free, and a frame with no zeros is the longest.
_WHOLE_FRAME = len(Frame(1, 0x01010101, b"\1" * MAX_PAYLOAD).encode()) + 1


class RttServer(Tool):
    """It attaches to the running core, and neither halts nor resets it."""

    attached: ClassVar[str]  # What it prints once it looks for the control block.
    stop_signal: ClassVar[signal.Signals]
    stops_polling: ClassVar[str | None] = None  # What it prints as it does so, and lives on.

    @property
    def channel(self) -> int:
        return self.lease.board.rtt.channel

    @abstractmethod
    def arguments(self, ranges: Sequence[range], folder: Path) -> Sequence[str | Path]:
        """`folder` is where it will run."""

    @abstractmethod
    def port(self, output: str, server: psutil.Process) -> int | None:
        """The TCP port, once it listens. Raises ConfigError if the channel cannot serve."""

    def require_recent(self) -> None:
        """Raises ConfigError if it is too old to serve RTT. It is asked only after a failure."""

    def _no_such_channel(self) -> ConfigError:
        return ConfigError(
            f"the firmware on {self.lease.board.name} has no RTT channel {self.channel} in both "
            "directions. Set the board's rtt.channel; hil_rtt_read and hil_rtt_write use 0."
        )


class OpenOcdServer(RttServer, OpenOcd):
    attached = "Searching for control block"
    stop_signal = signal.SIGTERM
    stops_polling = "rtt: Failed to read"

    def arguments(self, ranges: Sequence[range], folder: Path) -> Sequence[str | Path]:
        places = " ".join(f"{one.start:#x} {len(one):#x}" for one in ranges)
        # `rtt start` looks once, and the firmware may still be starting. If it finds nothing, it
        # fails only in releases after 0.12.0.
        each = "rtt setup $start $size {SEGGER RTT}; if {![catch {rtt start; rtt channels}]} return"
        return self._options(
            "init",
            f"proc find_rtt {{}} {{while 1 {{foreach {{start size}} {{{places}}} {{{each}}}; "
            "sleep 100}}",
            "find_rtt",
            "echo [rtt channels]",
            "rtt polling_interval 1",
            f"rtt server start 0 {self.channel}",
        )

    def port(self, output: str, server: psutil.Process) -> int | None:
        listening = re.search(r"Listening on port (\d+) for rtt", output)
        if listening is None:
            return None
        listed = output.rpartition("Up-channels:")[2]
        sizes = re.findall(rf"^{self.channel}: .* (\d+) \d+$", listed, re.MULTILINE)
        if len(sizes) != 2:
            raise self._no_such_channel()
        drops = re.search(r"Debugger (0\.11|0\.12\.0(?!\+dev))", output)
        if drops and int(sizes[1]) < _WHOLE_FRAME:
            raise ConfigError(
                f"on {self.lease.board.name}, the down buffer of RTT channel {self.channel} has "
                f"{sizes[1]} bytes, and this OpenOCD drops what does not fit. Give it "
                f"{_WHOLE_FRAME} or more, or use pyOCD or an OpenOCD later than 0.12.0."
            )
        return int(listening[1])


class PyOcdServer(RttServer, PyOcd):
    attached = "[gdbserver]"
    stop_signal = signal.SIGINT

    def arguments(self, ranges: Sequence[range], folder: Path) -> Sequence[str | Path]:
        # It takes one range. After that it can search the chip's main RAM.
        block = {"address": ranges[0].start, "size": len(ranges[0]), "auto-detect": len(ranges) > 1}
        self._port = free_port()
        channel = {"number": self.channel, "mode": "server", "port": self._port}
        options = {
            "rtt": [{"control-block": block, "channel": [channel]}],
            "connect_mode": "attach",
            "stdio_mode": "off",
            "vector_catch": "n",  # Or it halts at a fault, before the firmware can report it.
        }
        (folder / "rtt.yaml").write_text(yaml.safe_dump(options))
        return ["gdbserver", "--port=0", "--core=0", *self._options(), "--config=rtt.yaml"]

    def port(self, output: str, server: psutil.Process) -> int | None:
        if "Channel index is out of range" in output:
            raise self._no_such_channel()
        with suppress(psutil.Error):  # It has ended, which the caller notices.
            family = (server, *server.children(recursive=True))
            sockets = [one for member in family for one in member.net_connections("tcp")]
            if any(
                (one.status, one.laddr[1:]) == (psutil.CONN_LISTEN, (self._port,))
                for one in sockets
            ):
                return self._port
        return None

    def require_recent(self) -> None:
        printed = output_of("pyocd --version", [self.program(), "--version"], self.settings.timeout)
        found = re.search(r"^(\d+)\.(\d+)", printed, re.MULTILINE)
        if found and (int(found[1]), int(found[2])) < (0, 47):
            raise ConfigError(
                f"RTT needs pyOCD 0.47 or later, and this is {found[0]}. {self.install}"
            )


SERVERS: dict[str, type[RttServer]] = {"openocd": OpenOcdServer, "pyocd": PyOcdServer}
