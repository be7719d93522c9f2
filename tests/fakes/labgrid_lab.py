"""A real labgrid coordinator and exporter on loopback, with a virtual board behind them."""

import subprocess
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from pytest_executorch import process
from tests.device.boards.rig import PATIENCE, free_tcp_port, is_listening, ser2net, wait_until

BIN = Path(__file__).parents[2] / ".venv-labgrid" / "bin"
LOOPBACK = "127.0.0.1"


@dataclass
class Lab:
    coordinator: str
    switchings: list[str]

    def client(self, *arguments):
        command = [BIN / "labgrid-client", "-x", self.coordinator, *arguments]
        finished = process.run(command, timeout=PATIENCE)
        assert finished.status == 0, finished.output
        return finished.output

    def add_place(self, name, group, *tags):
        self.client("-p", name, "create")
        self.client("-p", name, "add-match", f"bench/{group}/*")
        self.client("-p", name, "set-tags", *tags)

    def is_free(self):
        """Whether no place is acquired, and no reservation is left."""
        return not self.client("reservations").strip() and len(self.client("who").splitlines()) == 1


@contextmanager
def power_switch(board, switchings):
    """A switch for labgrid's `rest` model. Gives its URL."""

    class Relay(BaseHTTPRequestHandler):
        def do_PUT(self):
            is_on = self.rfile.read(1) == b"1"
            switchings.append("on" if is_on else "off")
            if is_on:
                process.run(board["power_cycle"], timeout=PATIENCE)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((LOOPBACK, 0), Relay) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/{{index}}"
        finally:
            server.shutdown()
            thread.join(PATIENCE)


@contextmanager
def running_lab(folder, board):
    assert BIN.is_dir(), "labgrid is not installed in .venv-labgrid: run `make test`"
    port = free_tcp_port()
    lab = Lab(f"{LOOPBACK}:{port}", [])
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [BIN / program, *arguments]
            stack.enter_context(process.spawn(command, output=subprocess.DEVNULL, cwd=folder))

        start("labgrid-coordinator", "--listen", lab.coordinator)
        # A fixed port, since the ser2net that an exporter starts listens on every interface.
        serial_port = stack.enter_context(ser2net(folder, board["port"], "rfc2217"))
        switch = stack.enter_context(power_switch(board, lab.switchings))
        usb = {"busnum": 1, "devnum": 2, "path": "1-2", "vendor_id": 0x483, "model_id": 0x374B}
        resources = {
            "NetworkSerialPort": {"host": LOOPBACK, "port": serial_port},
            "NetworkPowerPort": {"model": "rest", "host": switch, "index": 0},
            "NetworkUSBDebugger": {"host": LOOPBACK, **usb},
        }
        (folder / "exporter.yaml").write_text(yaml.safe_dump({"nucleo": resources}))
        wait_until(lambda: is_listening(port), "the coordinator listens")
        names = ("--name", "bench", "--hostname", LOOPBACK)
        start("labgrid-exporter", "--coordinator", lab.coordinator, *names, "exporter.yaml")
        lab.add_place("shelf-1", "nucleo", "board=f446", "room=a")
        wait_until(lambda: lab.client("resources").count("bench/") == 3, "the exporter is up")
        yield lab
