"""Ports on this host, for the tools that pass a board's bytes on."""

import socket

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    """Another process may take it first, so connect only once the tool is seen to have it."""
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])
