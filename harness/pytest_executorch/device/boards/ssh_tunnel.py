"""Reaches a TCP port that only an SSH host can see."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import psutil

from ... import process
from ...errors import BenchError
from ..polling import polls
from .loopback import LOOPBACK, free_port

_CONNECT_SECONDS = 60
# A shared connection would keep the tunnel open after this process has ended.
_OPTIONS = ("BatchMode=yes", "ExitOnForwardFailure=yes", "ControlPath=none")


@contextmanager
def ssh_tunnel(proxy: str, address: str) -> Iterator[str]:
    """Gives the HOST:PORT on this computer that leads to `address`."""
    port = free_port()
    command: list[str | Path] = [
        process.find_tool("ssh", "openssh-client"),
        *(word for option in _OPTIONS for word in ("-o", option)),
        *("-N", "-L", f"{LOOPBACK}:{port}:{address}", "--", proxy),
    ]
    with tempfile.TemporaryFile() as log, process.spawn(command, output=log) as ssh:
        alive = takewhile(lambda _: ssh.poll() is None, polls(_CONNECT_SECONDS, 0.05))
        if not any(_is_listening(ssh, port) for _ in alive):
            printed = process.logged(log).strip() or "it did not answer"
            raise BenchError(f"cannot reach {address} through ssh {proxy}: {printed}")
        yield f"{LOOPBACK}:{port}"


def _is_listening(ssh: subprocess.Popen[bytes], port: int) -> bool:
    # A trial connection would use up the serial server's only one.
    with suppress(psutil.Error):
        sockets = psutil.Process(ssh.pid).net_connections("tcp")
        return any(s.status == psutil.CONN_LISTEN and s.laddr[1:] == (port,) for s in sockets)
    return False
