"""Virtual boards, and small programs to run on them."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
import yaml

from pytest_executorch import process
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.boards.records import StateFolder
from pytest_executorch.device.boards.virtual import virtual_rack
from pytest_executorch.frontend.inputs.randomness import seeded

ET_HIL = Path(sys.executable).with_name("et-hil")
NUCLEO = "nucleo-f446re"
# Generous, so that a loaded machine only makes a test slow.
PATIENCE = 90
PORT_WAIT = 0.3  # So that a test of a dead board is quick.


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def write_inventory(path, boards, **settings):
    path.write_text(yaml.safe_dump({"state": "state", "boards": boards, **settings}))
    return path


def write_program(path, text):
    """An executable Python script."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{text}")
    path.chmod(0o755)
    return path


@dataclass
class Rack:
    inventory: Path
    server: subprocess.Popen | None = None

    @property
    def boards(self):
        """A fresh copy of the entries, for a test to change and list in a file of its own."""
        return yaml.safe_load(self.inventory.read_text())["boards"]

    def qemu_pid(self, index=0):
        return int(Path(self.boards[index]["port"]).with_name("pid").read_text())

    def kill(self, index=0):
        os.kill(self.qemu_pid(index), signal.SIGKILL)


@contextmanager
def virtual_boards(folder, target=NUCLEO, count=1):
    """Served by a thread, which is quicker to start than the command."""
    inventory, stop = folder / "virtual boards.yaml", threading.Event()

    def serve():
        with virtual_rack(load_target(target), count) as rack:
            listed = yaml.safe_load(rack.inventory(str(target)))
            listed["boards"] = [{**board, "port_wait": PORT_WAIT} for board in listed["boards"]]
            (folder / "draft").write_text(yaml.safe_dump(listed))
            (folder / "draft").rename(inventory)
            while not stop.is_set():
                rack.answer_switches(within=0.05)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve)
        try:
            wait_until(lambda: inventory.exists() or serving.done(), "the boards are ready")
            yield Rack(inventory)
        finally:
            stop.set()
            serving.result(PATIENCE)


@contextmanager
def virtual_boards_command(folder, target=NUCLEO, count=1):
    inventory, log = folder / "virtual boards.yaml", folder / "virtual-boards.log"
    command = [ET_HIL, "virtual-boards", f"--target={target}", f"--count={count}"]
    with (
        log.open("wb") as output,
        process.spawn([*command, "--out", inventory], output=output) as server,
    ):
        wait_until(lambda: inventory.exists() or server.poll() is not None, "the boards are ready")
        assert inventory.exists(), log.read_text()
        try:
            yield Rack(inventory, server)
        finally:
            server.terminate()
            server.wait(PATIENCE)


def gdb(board, *commands):
    """Acts on a virtual board behind the harness's back."""
    lines = ("set architecture arm", f"target extended-remote {board['flasher']['server']}")
    options = (word for line in (*lines, *commands, "detach") for word in ("-ex", line))
    return process.run(["gdb-multiarch", "-nx", "-batch", *options], timeout=PATIENCE)


def free_tcp_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    # A trial connection would use up ser2net's only one for a while.
    sockets = []
    for child in psutil.Process().children(recursive=True):  # macOS shows only root all sockets.
        with suppress(psutil.Error):
            sockets += child.net_connections("tcp")
    return any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets)


@contextmanager
def ser2net(folder, device, protocol):
    """Serves a device on loopback, and gives the TCP port."""
    port = free_tcp_port()
    accepter = {"rfc2217": "telnet(rfc2217),tcp(nodelay)", "socket": "tcp(nodelay)"}[protocol]
    config = folder / "ser2net.yaml"
    config.write_text(
        f"connection: &board\n  accepter: {accepter},127.0.0.1,{port}\n"
        f"  connector: serialdev(nouucplock),{device},115200n81,local\n"
        "  options: {kickolduser: true, chardelay: false}\n"
    )
    with process.spawn(["ser2net", "-n", "-c", config], output=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port), "ser2net listens")
        yield port


@contextmanager
def forked(work):
    """Does `work` in a process of its own, which need not import torch again."""
    child = multiprocessing.get_context("fork").Process(target=work)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join(PATIENCE)


def free_boards(inventory):
    listed = load_inventory(inventory)
    free = []
    for board in listed.boards:
        with StateFolder(listed).try_lock(board) as locks:
            free += [board.name] if locks else []
    return free


class Square(torch.nn.Module):
    def forward(self, x):
        return x * x


class SquarePlus(torch.nn.Module):
    """Has Square's operator and one more."""

    def forward(self, x):
        return x * x + x


# Several frames each way.
SHAPE = (600,)


def numbers(seed=0):
    """Small whole numbers, on which every float operation here is exact."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-100, 100, SHAPE, generator=generator).float()


# What saboteur.c does when an input starts with one of these.
HANG, FAULT, REFUSE, RESTART, MISCOUNT = range(1001, 1006)


def ordering(misdeed):
    x = numbers()
    x[0] = misdeed
    return (x,)


def run_square(harness, square, seed=0):
    x = numbers(seed)
    result = harness.run(square, (x,))
    assert torch.equal(result.outputs, x * x)
    return result


def large_model(seed=0):
    """300 kB of weights in int8."""
    with seeded(seed):
        return torch.nn.Linear(1000, 300), (torch.randn(1, 1000),)
