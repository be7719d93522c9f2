import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_executorch.report.stored.baseline_file import load_baseline

_PRELUDE = """\
import pytest
import torch
from torch import nn

def check(hil, size=4, **options):
    return hil.check(nn.ReLU(), (torch.randn(size),), flow="portable", **options)

"""


@dataclass
class Project:
    """A user's project, whose tests run in this process."""

    pytester: pytest.Pytester
    cache_dir: Path

    @property
    def baseline_path(self):
        return self.pytester.path / "baseline.yaml"

    @property
    def recorded(self):
        return sorted(load_baseline(self.baseline_path).tests)

    @property
    def report(self):
        return json.loads(self.read("out/report.json"))

    @property
    def entries(self):
        """By the name of the test function."""
        tests = self.report["tests"]
        return {test["nodeid"].partition("::")[2].partition("[")[0]: test for test in tests}

    def read(self, name):
        return (self.pytester.path / name).read_text()

    def write(self, source, name="test_it.py"):
        lines = (line.removeprefix(" " * 8) for line in source.splitlines())
        (self.pytester.path / name).write_text(_PRELUDE + "\n".join(lines))

    def run(self, *arguments, **keywords):
        words = self._words(*arguments, **keywords)
        return self.pytester.runpytest_inprocess(*words, no_reraise_ctrlc=True)

    def run_apart(self, *arguments):
        """In a process of its own."""
        return self.pytester.runpytest_subprocess(*self._words(*arguments), timeout=600)

    def _words(self, *arguments, target="corstone-300", cross_check=False):
        return (
            *(f"--hil-target={target}", "--hil-launcher=qemu", f"--hil-cache={self.cache_dir}"),
            *(() if cross_check else ("--hil-no-cross-check",)),
            *("--hil-report=out", "--hil-no-advice", "--show-capture=no", *arguments),
        )

    def gate(self, *arguments, **keywords):
        return self.run("--hil-baseline=baseline.yaml", *arguments, **keywords)

    def update(self, *arguments, **keywords):
        return self.gate("--hil-update-baseline", *arguments, **keywords)


@pytest.fixture
def project(pytester, cache_dir, monkeypatch):
    # A test file is rewritten within the second, which would leave its bytecode looking fresh.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    for variable in ("HIL_EXECUTORCH_SDK", "HIL_FVP"):
        monkeypatch.delenv(variable, raising=False)
    return Project(pytester, cache_dir)
