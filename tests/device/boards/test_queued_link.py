"""The link through a slow debug probe, on a clock of its own."""

import pytest

from pytest_executorch import BenchError
from pytest_executorch.device.boards.rtt.pipe import RttPipe
from pytest_executorch.device.serial_link import SerialLink
from pytest_executorch.protocol.messages import Request

from .test_serial import Peer, after_hello, done, job_of

KILOBYTE = b"x" * 1000


class Probe(Peer):
    """Like OpenOCD, it writes every queued byte to the board before it passes a reply on."""

    def __init__(self, monkeypatch, seconds_for, reply=lambda request, _: done(request)):
        super().__init__(monkeypatch, reply, RttPipe.baud)
        self._seconds_for, self._busy_until = seconds_for, 0.0

    def write(self, data):
        self._busy_until = max(self._busy_until, self.now) + self._seconds_for(len(data))
        super().write(data)

    def read(self):
        if self.now >= self._busy_until:
            return super().read()
        self.sleep(0.02)
        return b""


@pytest.mark.parametrize(
    "seconds_for",
    [lambda size: size / 250, lambda size: size / 25, lambda size: 7 * (size > 1000)],
    ids=["4 s a kB", "40 s a kB", "slow only after the handshake"],
)
def test_a_slow_probe_is_not_clogged_with_repeats(seconds_for, monkeypatch):
    probe = Probe(monkeypatch, seconds_for)
    transcript = SerialLink(probe, is_queued=True).run(job_of(Request.WRITE, KILOBYTE), timeout=1)
    assert transcript.results == {"key": b"result"}
    assert [request.type for request in probe.requests] == [Request.HELLO, Request.WRITE]


def test_a_lost_request_is_still_repeated(monkeypatch):
    probe = Probe(monkeypatch, lambda _: 0, lambda r, copy: done(r) if copy > 1 else b"")
    transcript = SerialLink(probe, is_queued=True).run(job_of(Request.WRITE, KILOBYTE), timeout=1)
    assert transcript.results == {"key": b"result"}


@pytest.mark.parametrize(("greeting_seconds", "limit"), [(0, 30), (9, 300)])
def test_a_silent_board_is_still_given_up(greeting_seconds, limit, monkeypatch):
    delays = iter([greeting_seconds])
    probe = Probe(monkeypatch, lambda _: next(delays, 0), after_hello(lambda *_: b""))
    with pytest.raises(BenchError, match="no reply came"):
        SerialLink(probe, is_queued=True).run(job_of(Request.WRITE, KILOBYTE), timeout=1)
    assert probe.now < limit
