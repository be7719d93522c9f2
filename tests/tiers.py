"""Tells the quick tests from the slow ones, and keeps the quick ones quick.

A test is slow if it is marked `slow`, or if it uses a fixture that builds and is not marked
`quick`. Any other test is quick, and fails if it compiles or simulates.
"""

import os
import re
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from tests.support import ROOT, listed_programs

# Every harness, program and project is made from the first.
SLOW_FIXTURES = {"cache_dir", "sanitized", "pristine_sdk", "start_boards"}
_COMPILERS = {
    "pytest_executorch.frontend.compiler.compilation.Compiler.compile": "compiles a model",
    "executorch.exir.EdgeProgramManager.__init__": "lowers a model",
    "pytest_executorch.firmware.builder.Builder.image": "builds a runner",
}
# Another Python counts too, since what it starts cannot be seen from here.
_PROGRAMS = re.compile(
    "|".join([*map(re.escape, listed_programs()), r"python[\d.]*", "et-hil", r".*\.elf"])
)
# A harness asks these as it is made, and builds nothing.
_QUESTIONS = ("--version", "-dumpversion", "-print-file-name=")

_refusals = None  # A list while a quick test runs.


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: uses the build cache, but builds and runs nothing")
    config.addinivalue_line("markers", "slow: is left out of `make quick`")
    config.addinivalue_line("markers", "thorough: is left out of `make test`, for its time")


def pytest_itemcollected(item):
    if SLOW_FIXTURES & set(item.fixturenames) and not item.get_closest_marker("quick"):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _guarding(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _guarding(item):
        return (yield)


def _guarding(item):
    is_slow = item.get_closest_marker("slow") or item.path.is_relative_to(ROOT / "models")
    return nullcontext() if is_slow else guard()


@contextmanager
def guard():
    with pytest.MonkeyPatch.context() as patch:
        for name, deed in _COMPILERS.items():
            if "exir" not in name or "executorch.exir" in sys.modules:  # It is slow to import.
                patch.setattr(name, lambda *_, deed=deed, **__: _refuse(deed))
        patch.setitem(globals(), "_refusals", refusals := [])
        try:
            yield
        finally:
            if refusals:  # Again, since the test or a run inside it may have caught the first.
                pytest.fail(refusals[0])


def _watch_processes(event, arguments):
    if event == "subprocess.Popen" and _refusals is not None:
        words = [os.fsdecode(word) for word in arguments[1]]
        if words[:2] == ["/bin/sh", "-c"] and len(words) > 4:  # As process.spawn wraps it.
            words = words[4:]
        program = Path(words[0]).name
        if _PROGRAMS.fullmatch(program) and not words[-1].startswith(_QUESTIONS):
            _refuse(f"starts {program}")


def _refuse(deed):
    _refusals.append(f"this test is in the quick tier, but it {deed}: mark it `slow`")
    pytest.fail(_refusals[-1])


sys.addaudithook(_watch_processes)
