"""The serial link against scripted peers, and ports against real terminals and servers."""

import errno
import grp
import os
import pty
import subprocess
import sys
from types import SimpleNamespace

import pytest
import serial

from pytest_executorch import BenchError, process
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.device import serial_link
from pytest_executorch.device.boards.health import examine
from pytest_executorch.device.serial_link import SerialLink
from pytest_executorch.device.serial_port import Port, PortRefused, open_port, other_users
from pytest_executorch.protocol.frames import Decoder, Frame
from pytest_executorch.protocol.messages import Reply, Request, words
from pytest_executorch.protocol.transcript import Message, Transcript

from .rig import run_square, ser2net, wait_until, write_inventory

IDENTITY = "ab" * 16


class Peer:
    """A line with a clock of its own. `reply` gives the bytes that answer a request's nth copy."""

    name = "the line"

    def __init__(self, monkeypatch, reply, baud=115200):
        self.baud, self.now, self.requests = baud, 0.0, []
        self._reply, self._due, self._decoder = reply, [], Decoder()
        clock = SimpleNamespace(monotonic=lambda: self.now, sleep=self.sleep)
        monkeypatch.setattr(serial_link, "time", clock)

    def write(self, data):
        for request in self._decoder.feed(data):
            self.requests.append(request)
            answer = self._reply(request, self.requests.count(request))
            self._due.append((self.now + (len(data) + len(answer)) * 10 / self.baud, answer))

    def sleep(self, seconds):
        self.now += seconds

    def read(self):
        self.now += 0.02
        return self._due.pop(0)[1] if self._due and self._due[0][0] <= self.now else b""


def done(request, identity=IDENTITY):
    payload = (
        bytes.fromhex(identity) + words(0, 0, 0) if request.type == Request.HELLO else b"result"
    )
    return Frame(Reply.DONE, request.number, payload).encode()


def progress(request):
    return Frame(Reply.PROGRESS, request.number, words(7)).encode()


def job_of(request, payload=b""):
    return Transcript(IDENTITY, script=lambda: [Message(request, payload, "key")])


@pytest.mark.parametrize(
    "first_answer",
    [
        lambda request: b"",
        lambda request: done(request)[:-5],
        lambda request: done(request).replace(b"\x80", b"\x81"),
        lambda request: done(Frame(request.type, request.number - 2)),
        lambda request: b"U-Boot 2024.01\r\n" * 100,
    ],
    ids=["lost", "cut short", "flipped", "stale", "banner"],
)
def test_a_request_is_repeated_until_its_own_reply_arrives(first_answer, monkeypatch):
    peer = Peer(monkeypatch, lambda r, copy: first_answer(r) if copy == 1 else done(r))
    transcript = SerialLink(peer).run(job_of(Request.READ), timeout=5)
    assert transcript.results == {"key": b"result"}
    assert [request.type for request in peer.requests] == [Request.HELLO] * 2 + [Request.READ] * 2


def test_a_slow_line_gets_time_for_its_bytes(monkeypatch):
    peer = Peer(monkeypatch, lambda request, _: done(request), baud=1200)
    SerialLink(peer).run(job_of(Request.WRITE, b"x" * 1036), timeout=1)
    assert peer.now > 8
    assert len(peer.requests) == 2


class JLinkPeer(Peer):
    """It damages a packet of more than 64 bytes. Writes with no pause between them make one."""

    packet_bytes, written_at = 0, None

    def write(self, data):
        self.packet_bytes = len(data) + (self.packet_bytes if self.now == self.written_at else 0)
        self.written_at = self.now
        super().write(data if self.packet_bytes <= 64 else data[:30] + data[40:])


def test_long_requests_are_cut_up_once_they_have_failed_whole(monkeypatch):
    peer = JLinkPeer(monkeypatch, lambda request, _: done(request))
    link, writes = SerialLink(peer), [Message(Request.WRITE, b"x" * 1000)] * 20

    assert not link.run(Transcript(IDENTITY, script=lambda: writes), timeout=1).unanswered

    assert link.needs_pieces
    assert peer.now < 8  # Only the first has waited for a reply in vain.


def test_the_user_learns_why_requests_were_cut_up(square, rack, harness_on, monkeypatch, caplog):
    write = Port.write
    monkeypatch.setattr(Port, "write", lambda port, data: write(port, data[:64]))

    run_square(harness_on(rack.inventory), square)

    (health,) = examine(load_inventory(rack.inventory))
    assert "enter MSDDisable" in health.condition
    assert "enter MSDDisable" in caplog.text


def test_the_wrong_image_gets_no_work(monkeypatch):
    peer = Peer(monkeypatch, lambda request, _: done(request, identity="cd" * 16))
    with pytest.raises(BenchError, match="the wrong image answered"):
        SerialLink(peer).run(job_of(Request.RUN), timeout=5)
    assert len(peer.requests) == 1


def after_hello(answer):
    return lambda r, copy: done(r) if r.type == Request.HELLO else answer(r, copy)


def test_a_run_that_began_and_fell_silent_is_the_programs_hang(monkeypatch):
    peer = Peer(monkeypatch, after_hello(lambda r, copy: progress(r) if copy == 1 else b""))
    transcript = SerialLink(peer).run(job_of(Request.RUN), timeout=30)
    assert transcript.silence == "did not finish within 30 s (--hil-timeout)"
    assert transcript.instruction == 7
    assert 30 <= peer.now < 33


@pytest.mark.parametrize(
    ("request_type", "answer", "cause"),
    [
        (
            Request.WRITE,
            lambda r, _: b"",
            r"no reply came from the line for a WRITE request \(number 2 of",
        ),
        (Request.RUN, lambda r, _: b"", "no reply"),
        (Request.RUN, lambda r, n: progress(r) if n == 1 else done(r)[:-5], "only damaged bytes"),
        (Request.RUN, lambda r, _: Frame(Reply.NO_SESSION, r.number).encode(), "restarted"),
    ],
)
def test_other_silence_is_the_benchs(request_type, answer, cause, monkeypatch):
    with pytest.raises(BenchError, match=cause):
        SerialLink(Peer(monkeypatch, after_hello(answer))).run(job_of(request_type), timeout=30)


@pytest.mark.filterwarnings("error::DeprecationWarning:serial")
@pytest.mark.parametrize("protocol", ["rfc2217", "socket"])
def test_a_port_across_the_network(protocol, square, rack, harness_on, tmp_path):
    (board,) = rack.boards
    with ser2net(tmp_path, board["port"], protocol) as port:
        options = "?ign_set_control" if protocol == "rfc2217" else ""
        board["port"] = f"{protocol}://127.0.0.1:{port}{options}"
        harness = harness_on(write_inventory(tmp_path / "remote.yaml", [board]))
        assert run_square(harness, square).flashed


@pytest.fixture
def terminal():
    controller, device = pty.openpty()
    yield os.ttyname(device)
    os.close(controller)
    os.close(device)


@pytest.mark.slow
def test_a_busy_port_names_its_holder(terminal, tmp_path, monkeypatch):
    hold = (
        "import pathlib, serial, signal, sys; port = serial.Serial(sys.argv[1], exclusive=True);"
        "pathlib.Path('held').touch(); signal.pause()"
    )
    command = [sys.executable, "-c", hold, terminal]
    with process.spawn(command, output=subprocess.DEVNULL, cwd=tmp_path) as holder:
        wait_until((tmp_path / "held").exists, "the port is held")
        busy = rf"is busy: it is open in python\S* \(pid {holder.pid}\)"
        with pytest.raises(PortRefused, match=busy), open_port(terminal, 115200):
            pass
        (tmp_path / "by-id").symlink_to(terminal)
        assert other_users(str(tmp_path / "by-id")) == other_users(terminal) != []
        with monkeypatch.context() as without_lsof:
            without_lsof.setenv("PATH", str(tmp_path))
            with pytest.raises(PortRefused, match="sudo lsof"), open_port(terminal, 115200):
                pass
    assert other_users(terminal) == []


@pytest.mark.parametrize("mode", [0o660, 0o600])
def test_a_forbidden_port_names_the_way_in(mode, tmp_path, monkeypatch):
    # Root, which CI may well be, is never refused.
    def refuse(name, *_, **__):
        raise serial.SerialException(errno.EACCES, f"could not open port {name}")

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    device = tmp_path / "ttyACM0"
    device.touch()
    device.chmod(mode)
    group = grp.getgrgid(device.stat().st_gid).gr_name
    advice = f"join the group '{group}'" if mode == 0o660 else "udev rule"
    with pytest.raises(PortRefused, match=advice), open_port(str(device), 115200):
        pass


def test_a_missing_port(tmp_path):
    with pytest.raises(BenchError, match="plugged in"), open_port(str(tmp_path / "gone"), 115200):
        pass
