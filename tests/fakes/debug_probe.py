"""A debug probe on a virtual board, which the real OpenOCD and the real pyOCD can attach to.

It models a debug port and one memory access port. Memory is QEMU's, through its GDB server. The
core's debug registers are made up, so nothing can be halted, reset or flashed through it.
"""

import json
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress

from tests.device.boards.rig import PATIENCE
from tests.fakes.jtag import IDCODE, Tap

_SYSTEM_SPACE = 0xE0000000
_ROM_TABLE = 0xE00FF000
_LINE_BYTES = 256


def _component(base, kind, part):
    """A CoreSight component's identification: a byte in each word."""
    words = {0xFD0: [4, 0, 0, 0], 0xFE0: [part & 255, 0xB0 | part >> 8, 0x0B, 0]}
    words[0xFF0] = [0x0D, kind << 4, 0x05, 0xB1]
    return {base + at + 4 * n: word for at, four in words.items() for n, word in enumerate(four)}


_SYSTEM_REGISTERS = {
    **_component(_ROM_TABLE, kind=1, part=0x4C4),
    _ROM_TABLE: 0xFFF0F003,  # Its one entry leads to the system control space.
    **_component(0xE000E000, kind=14, part=0x00C),
    0xE000ED00: 0x410FC241,  # CPUID: a Cortex-M4.
    0xE000EDF0: 0x01010001,  # DHCSR: running.
}


class Memory:
    """QEMU's GDB server answers only while the machine is stopped, so each burst stops it."""

    def __init__(self, connection, vectors):
        self._connection, self._received, self._is_stopped = connection, b"", True
        self._lines, self._write_at, self._unwritten = {}, 0, b""  # Word by word would be slow.
        self._send("qAttached")
        while self._answer() != "1":
            pass
        self._is_blank = not any(self.read(vectors, 4))  # QEMU would end at its first instruction.

    def read(self, address, size):
        if address >= _SYSTEM_SPACE:
            return _SYSTEM_REGISTERS.get(address, 0).to_bytes(4, "little")[:size]
        self._flush()
        start, offset = address - address % _LINE_BYTES, address % _LINE_BYTES
        if start not in self._lines:
            self._lines[start] = bytes.fromhex(self._ask(f"m{start:x},{_LINE_BYTES:x}"))
        return self._lines[start][offset : offset + size]

    def write(self, address, data):
        if address == 0xE000EDF0:
            assert not data[0] & 2, "the tool halted the core"
        elif address == 0xE000EDFC:
            assert not int.from_bytes(data, "little") & 0x7F0, "the tool would halt at a fault"
        elif address < _SYSTEM_SPACE:
            if address != self._write_at + len(self._unwritten):
                self._flush()
                self._write_at = address
            self._unwritten += data

    def _flush(self):
        if data := self._unwritten:
            assert self._ask(f"M{self._write_at:x},{len(data):x}:{data.hex()}") == "OK"
            self._lines, self._unwritten = {}, b""

    def resume(self):
        self._flush()
        self._lines = {}
        if self._is_stopped and not self._is_blank:
            self._send("c")
            self._is_stopped = False
            time.sleep(0.001)

    def _ask(self, request):
        if not self._is_stopped:
            self._connection.sendall(b"\3")
            self._answer()
            self._is_stopped = True
        self._send(request)
        return self._answer()

    def _send(self, request):
        self._connection.sendall(b"$%b#%02x" % (request.encode(), sum(request.encode()) % 256))

    def _answer(self):
        while not 0 <= (end := self._received.find(b"#")) <= len(self._received) - 3:
            piece = self._connection.recv(4096)
            if not piece:
                raise ConnectionResetError
            self._received += piece
        packet, self._received = self._received[:end], self._received[end + 3 :]
        self._connection.sendall(b"+")
        return packet.rpartition(b"$")[2].decode()


class DebugPort:
    def __init__(self, memory):
        self._memory, self._select, self._control, self._csw, self._address = memory, 0, 0, 2, 0

    def read_dp(self, register):
        # Each request for power is acknowledged in the bit above it.
        return {0: 0x2BA01477, 4: self._control | self._control << 1}.get(register, 0)

    def write_dp(self, register, value):
        if register == 4:
            self._control = value & 0x50000000
        elif register == 8:
            self._select = value

    def banked(self, register):
        return self._select & 0xFF0000F0 | register

    def read_ap(self, register):
        if 0x0C <= register < 0x20:
            address, size = self._transfer(register)
            return int.from_bytes(self._memory.read(address, size), "little") << address % 4 * 8
        fixed = {0xF8: _ROM_TABLE | 3, 0xFC: 0x24770011}
        return {0: self._csw | 0x40, 4: self._address, **fixed}.get(register, 0)

    def write_ap(self, register, value):
        if register == 0:
            self._csw = value & ~0x20  # No packed transfers.
        elif register == 4:
            self._address = value
        elif 0x0C <= register < 0x20:
            address, size = self._transfer(register)
            self._memory.write(address, (value >> address % 4 * 8).to_bytes(4, "little")[:size])

    def _transfer(self, register):
        if register != 0x0C:
            return self._address & ~15 | register & 15, 4
        address, size = self._address, 1 << (self._csw & 3)
        self._address += size if self._csw & 0x10 else 0
        return address, size


class PyOcdRemote:
    """pyOCD's protocol for a probe on another computer: a line of JSON each way."""

    def __init__(self, port):
        self._unfinished = b""
        properties = {
            "supported_wire_protocols": ["DEFAULT", "SWD"],
            "wire_protocol": "SWD",
            "capabilities": ["MANAGED_AP_SELECTION"],
        }
        self._requests = {
            "readprop": lambda name: properties.get(name, "stand-in"),
            **{
                name: getattr(port, name) for name in ("read_dp", "write_dp", "read_ap", "write_ap")
            },
            "read_ap_multiple": lambda at, count: [port.read_ap(at) for _ in range(count)],
            "write_ap_multiple": lambda at, values: [port.write_ap(at, one) for one in values],
        }

    def feed(self, data):
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        answers = ""
        for request in map(json.loads, lines):
            assert request["request"] not in ("reset", "assert_reset")
            action = self._requests.get(request["request"], lambda *_: None)
            result = action(*request.get("arguments", ()))
            answers += json.dumps({"id": request["id"], "status": 0, "result": result}) + "\n"
        return answers.encode()


def openocd_script(port):
    return f"""
adapter driver remote_bitbang
remote_bitbang host 127.0.0.1
remote_bitbang port {port}
jtag newtap chip cpu -irlen 4 -expected-id {IDCODE:#x}
dap create chip.dap -chain-position chip.cpu
target create chip.cpu cortex_m -dap chip.dap
"""


@contextmanager
def debug_probe(board, tool, vectors):
    """Gives its TCP port. It holds the board's GDB server only while a tool is attached."""
    stop, mistakes = threading.Event(), []

    def attend(client):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(board["flasher"]["server"])
            memory = Memory(connection, vectors)
            wire = {"openocd": Tap, "pyocd": PyOcdRemote}[tool](DebugPort(memory))
            try:
                while data := client.recv(1 << 16):
                    answer = wire.feed(data)
                    memory.resume()
                    client.sendall(answer)
            finally:
                memory.resume()

    def serve():
        while not stop.is_set():
            if select.select([server], [], [], 0.05)[0]:
                try:
                    with suppress(OSError), server.accept()[0] as client:
                        attend(client)
                except AssertionError as mistake:
                    mistakes.append(mistake)

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield server.getsockname()[1]
        finally:
            stop.set()
            thread.join(PATIENCE)
    assert not mistakes
