"""Versions of ExecuTorch that this release was not tried with."""

import pytest
import torch

from pytest_executorch import ConfigError, Harness, versions
from pytest_executorch.firmware.executorch import host
from pytest_executorch.firmware.executorch.wheel import Wheel
from pytest_executorch.frontend.compiler import executorch_calls


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    return lambda version: monkeypatch.setattr(versions, "installed", lambda name: version)


@pytest.mark.parametrize("version", ["1.7.0a0+1a2b3c4", "1.6.0.dev20260901", "2.0.0"])
def test_a_newer_one_runs_with_one_warning(pretend, version, cache_dir, relu_program, caplog):
    pretend(version)
    Harness("corstone-300", cache_dir=cache_dir)
    with Harness("corstone-300", launcher="qemu", cache_dir=cache_dir) as harness:
        assert torch.equal(harness.run(*relu_program).outputs, relu_program[1][0].relu())
    assert len(caplog.messages) == 1
    assert f"executorch {version} is untested" in caplog.messages[0]


def test_a_tested_one_gets_no_warning(pretend):
    pretend("1.5.1+cpu")
    assert versions.untested_executorch() is None


@pytest.mark.parametrize("version", ["1.4.1", "unknown", None])
def test_an_older_one_is_refused(pretend, version):
    pretend(version)
    with pytest.raises(ConfigError, match=r"supports 1\.5 and 1\.6"):
        Harness("corstone-300")


def test_an_api_that_has_gone_is_named(corstone, monkeypatch):
    executorch_calls.ethos_u_spec(corstone.target.npu, None)
    monkeypatch.delattr("executorch.backends.arm.ethosu.EthosUCompileSpec")
    with pytest.raises(ConfigError, match=r"lacks what this harness .*'EthosUCompileSpec'"):
        corstone.compile(torch.nn.Linear(3, 5), (torch.randn(1, 3),), flow="ethos-u")


def test_a_checkout_with_no_libraries_has_no_cross_check(monkeypatch, tmp_path, cache_dir):
    monkeypatch.setattr(host, "installed_wheel", lambda: Wheel(tmp_path))
    with Harness("corstone-300", launcher="qemu", cache_dir=cache_dir) as harness:
        assert not harness.check(torch.nn.ReLU(), (torch.randn(8),), flow="portable").host_checked
        assert "lacks the Linux wheel's include" in harness.station.info.runtime_description
    with pytest.raises(ConfigError, match="lacks the Linux wheel's include"):
        Harness("host", cache_dir=cache_dir)
