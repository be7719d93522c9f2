"""The timeout is for each sample, not for the whole job. The clocks here are the tests' own."""

from itertools import count
from types import SimpleNamespace

import pytest

from pytest_executorch import FirmwareError, Harness
from pytest_executorch.device import semihosting
from pytest_executorch.protocol.messages import Reply, Request
from pytest_executorch.protocol.transcript import Transcript
from tests.device.test_fvp import install
from tests.fakes.kernels import RELU, sabotaged


@pytest.mark.parametrize("launcher", ["qemu", "fvp", "native"])
def test_many_samples_outlast_the_timeout(launcher, cache_dir, tmp_path, relu_program, monkeypatch):
    now, accept = [0], Transcript.accept

    def take_40_seconds_a_sample(transcript, frame):
        now[0] += 40 * (frame.type == Reply.DONE and transcript.pending.type == Request.RUN)
        return accept(transcript, frame)

    monkeypatch.setattr(Transcript, "accept", take_40_seconds_a_sample)
    monkeypatch.setattr(semihosting, "time", SimpleNamespace(monotonic=lambda: now[0]))
    harness = Harness(
        "host" if launcher == "native" else "corstone-300",
        **{"launcher": launcher, "runtime": "bundled", "fvp": install(tmp_path)},
        cache_dir=cache_dir,
        timeout=60,
    )
    result = harness.run(*relu_program, samples=[relu_program[1]] * 1999)
    assert (len(result.sample_outputs), now[0]) == (2000, 80_000)


def test_a_kernel_that_keeps_logging_still_has_a_deadline(
    cache_dir, tmp_path, relu_program, monkeypatch
):
    target = sabotaged(tmp_path, RELU, 'for (;;) hil_log("still here");')
    monkeypatch.setattr(semihosting, "time", SimpleNamespace(monotonic=count().__next__))
    with pytest.raises(FirmwareError, match=r"(?s)hung.*within 400 s.*still here"):
        Harness(target, cache_dir=cache_dir, timeout=400).run(*relu_program)
