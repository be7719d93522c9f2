"""Which tier a test falls into, and the guard on the quick one."""

import subprocess
import sys

import pytest
import torch

from pytest_executorch import Harness, process
from tests import tiers


@pytest.mark.parametrize(
    ("marker", "fixture", "is_slow"),
    [
        ("", "tmp_path", False),
        ("", "harness", True),
        ("@pytest.mark.slow", "tmp_path", True),
        ("@pytest.mark.quick", "harness", False),
    ],
)
def test_the_fixtures_decide_unless_a_marker_does(pytester, marker, fixture, is_slow):
    pytester.makepyfile(f"""
        import pytest

        @pytest.fixture
        def harness(cache_dir): pass

        {marker}
        def test_it({fixture}): pass
    """)
    result = pytester.runpytest_inprocess("--collect-only", "-mslow", plugins=[tiers])
    assert ("<Function test_it>" in result.stdout.str()) == is_slow


def compile_a_model(folder):
    harness = Harness("corstone-300", launcher="none", cache_dir=folder)
    harness.compile(torch.nn.ReLU(), (torch.ones(2),))


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        (compile_a_model, "compiles a model"),
        (lambda _: process.run(["qemu-system-arm", "-help"], timeout=60), "starts qemu-system-arm"),
        (lambda _: subprocess.run(["gcc", "--help"], timeout=60), "starts gcc"),
        (lambda _: subprocess.run([sys.executable, "-c", ""], timeout=60), "starts python"),
    ],
)
def test_a_quick_test_fails_even_if_it_catches_the_refusal(deed, words, tmp_path):
    with (
        pytest.raises(pytest.fail.Exception, match=f"{words}.*mark it `slow`"),
        tiers.guard(),
        pytest.raises(pytest.fail.Exception),
    ):
        deed(tmp_path)


@pytest.mark.parametrize(("marker", "status"), [("", 1), ("@pytest.mark.slow", 0)])
@pytest.mark.slow  # Or this test's own guard would refuse.
def test_only_a_quick_test_is_guarded(pytester, marker, status):
    pytester.makepyfile(f"""
        import pytest, subprocess

        {marker}
        def test_it(): subprocess.run(["gcc", "--help"], timeout=60)
    """)
    assert pytester.runpytest_inprocess(plugins=[tiers]).ret == status
