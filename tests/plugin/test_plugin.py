import logging
import os

import pytest
import torch

from pytest_executorch import progress
from pytest_executorch.config.settings import PytestSettings
from pytest_executorch.plugin import options
from tests.support import ROOT, randn, wait_until

NOTHING = "def test_nothing(hil): pass"


def compile_tanh(harness, x):
    """With the program in the cache, another process need not import the compiler."""
    harness.compile(torch.nn.Tanh(), (x,), flow="portable")


def test_with_no_target_it_skips_and_imports_nothing_heavy(pytester, run_pytest):
    pytester.makepyfile(f"""
        import sys
        {NOTHING}
        def test_light():
            assert not {{"torch", "numpy", "pydantic", "jinja2", "serial"}} & set(sys.modules)
    """)
    only_ours = ("--disable-plugin-autoload", "-p", "pytest_executorch.plugin")
    result = run_pytest("-rs", *only_ours, apart=True)
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["*no target is chosen*--target=corstone-300*"])
    result.stdout.no_fnmatch_line("hil:*")


def test_each_test_runs_once_a_target_seeded_and_under_xdist(pytester, run_pytest, host):
    for size in (3, 4):
        compile_tanh(host, randn(size, seed=7))
    pytester.makefile(".yaml", mine="extends: cortex-m4")
    pytester.makepyfile("""
        import random, pytest, torch

        @pytest.mark.parametrize("size", [3, 4])
        def test_relu(hil, size):
            x = torch.randn(size)
            assert torch.equal(x, torch.randn(size, generator=torch.Generator().manual_seed(7)))
            assert random.random() == random.Random(7).random()
            assert hil.check(torch.nn.Tanh(), (x,), flow="portable").target == hil.target.name
    """)
    targets = ("--target", "Corstone-310", "--hil-target=mine.yaml", "--target=corstone-310")
    result = run_pytest("-v", "-n2", "--hil-seed=7", *targets)
    result.assert_outcomes(passed=4, warnings=0)
    result.stdout.fnmatch_lines_random(
        [
            "hil: executorch 1.*, seed 7",
            "hil: target corstone-310 (cortex-m85), launcher qemu, runtime bundled",
            "*qemu: QEMU mps3-an547; a Cortex-M55 stands in for the M85*",
            "*bundled: this harness's kernels, not ExecuTorch's*",
            "*PASSED*test_relu?3-mine?*",
            "*PASSED*test_relu?4-corstone-310?*",
        ]
    )


def test_failures_skips_and_markers(pytester, run_pytest):
    pytester.makepyfile("""
        import pytest, torch

        def check(hil, **options):
            hil.check(torch.nn.Tanh(), (torch.randn(3),), **options)

        def test_fails(hil): check(hil, ops={"aten::add": 1})

        def test_other_flow(hil): check(hil, flow="cortex-m")

        @pytest.mark.hil_targets("cortex-m*", "host")
        def test_elsewhere(hil): raise SystemError

        @pytest.mark.hil_xfail("audit", targets=["corstone-*"], executorch=">=1.5", reason="known")
        def test_expected(hil): check(hil, ops={"aten::add": 1})

        @pytest.mark.hil_xfail("lower")
        def test_another_stage(hil): check(hil, ops={"aten::add": 1})

        @pytest.mark.hil_xfail("audit")
        def test_fixed(hil): check(hil)

        @pytest.mark.hil_xfail("audit", targets="host")
        @pytest.mark.hil_xfail("audit", executorch="<1")
        @pytest.mark.hil_xfail("audit", runtime="executorch")
        def test_not_here(hil): check(hil, ops={"aten::tanh": 1})
    """)
    result = run_pytest("-rA", "--target=corstone-300", "--hil-flow=portable")
    result.assert_outcomes(passed=1, failed=3, skipped=2, xfailed=1)
    result.stdout.fnmatch_lines_random(
        [
            "E *CheckFailed: stage 'audit': the call counts differ from ops:",
            "SKIPPED*only for cortex-m*, host",
            "SKIPPED*is for the cortex-m flow, but portable was insisted on",
            "XFAIL*test_expected*expected to fail at stage 'audit': known",
            "FAILED*test_another_stage*",
            "*XPASS(strict)*expected to fail at stage 'audit'",
        ]
    )
    result.stdout.no_fnmatch_line("*verify/stages.py*")
    result.stdout.no_fnmatch_line("*torch.__trace*")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--target=corstone-30", "unknown target 'corstone-30'*Known:*cortex-m4*"),
        ("--hil-launcher=fvp", "no FVP for corstone-300 was found*"),
        ("--hil-timeout=soon", "--hil-timeout cannot be 'soon'"),
        ("--target=corstone-300.yaml", "two different targets are named 'corstone-300'*"),
        ("test_marker.py", "*hil_xfail: unknown stage 'lowr'*"),
    ],
)
def test_a_mistake_is_a_usage_error(pytester, run_pytest, argument, message):
    pytester.makefile(".yaml", **{"corstone-300": "extends: cortex-m4"})
    pytester.makepyfile(test_marker=f"import pytest\n@pytest.mark.hil_xfail('lowr')\n{NOTHING}")
    result = run_pytest("--target=corstone-300", argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {message}"])


def test_every_option_can_be_set_in_the_configuration_file(pytester, monkeypatch):
    table = PytestSettings.options()
    typed = {"launcher": "qemu", "runtime": "bundled", "flow": "portable", "board_tags": "a b"}
    typed |= {"timeout": "2.5", "seed": "7", "cache_limit": "1K", "shrink_budget": "9"}
    monkeypatch.setattr("pytest_executorch.plugin.testers.before_conftests", lambda _: None)
    lines = ["[pytest]"]
    for name, option in table.items():
        monkeypatch.delenv(option.variable or "HIL_CACHE", raising=False)
        lines.append(f"{option.key} = {typed.get(name, 'ini.yaml' if option.metavar else 'true')}")
    pytester.makeini("\n".join(lines))
    pytester.makefile(".yaml", ini="extends: corstone-300")
    monkeypatch.chdir(pytester.mkdir("deeper"))

    chosen = options.read(pytester.parseconfig())

    path, defaults = pytester.path / "ini.yaml", PytestSettings()
    assert [name for name in table if getattr(chosen, name) == getattr(defaults, name)] == []
    assert (chosen.targets, chosen.cache_dir, chosen.sdks) == ((str(path),), path, (path,))
    assert (chosen.timeout, chosen.cache_limit, chosen.board_tags) == (2.5, 1024, ("a", "b"))
    monkeypatch.setenv("HIL_EXECUTORCH_SDK", f"/a{os.pathsep}/b")
    chosen = options.read(pytester.parseconfig("--target=host", "--hil-cache=here"))
    assert (chosen.targets, chosen.cache_dir) == (("host",), pytester.path / "deeper/here")
    assert list(map(str, chosen.sdks)) == ["/a", "/b"]


def test_a_conftest_may_own_the_target_option(pytester, run_pytest):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--target')")
    pytester.makepyfile(NOTHING)
    result = run_pytest("--collect-only", "-q", "--target=host", "--target", "x86,cortex-m4")
    result.stdout.fnmatch_lines(["*test_nothing?host?", "*test_nothing?cortex-m4?", "2 tests*"])


def test_neighbouring_plugins_all_still_work(pytester, run_pytest, host, monkeypatch):
    compile_tanh(host, randn(3))
    (neighbours,) = ROOT.glob(".venv-labgrid/lib/*/site-packages")
    # After our own packages, as if all were installed together.
    pytester.makepyfile(sitecustomize=f"import sys; sys.path.append({str(neighbours)!r})")
    monkeypatch.setenv("PYTHONPATH", str(pytester.path), prepend=os.pathsep)
    pytester.makefile(".yaml", lab="targets: {main: {resources: [], drivers: []}}")
    pytester.makepyfile("""
        import time, pytest, torch
        attempts = []

        @pytest.mark.flaky(reruns=1)
        def test_ours_is_rerun(hil):
            attempts.append(hil.check(torch.nn.Tanh(), (torch.randn(3),), flow="portable"))
            assert len(attempts) == 2

        @pytest.mark.timeout(1, func_only=True)
        def test_timeout(hil): time.sleep(60)

        def test_labgrid(env): assert env.get_target("main").name == "main"

        def test_embedded(dut, request):
            dut.write("hello")
            dut.expect_exact("hello", timeout=60)
            assert request.config.getoption("target") == "esp32|corstone-300"
    """)
    result = run_pytest("-v", "--target=esp32|corstone-300", "--lg-env=lab.yaml", apart=True)
    assert result.parseoutcomes().items() >= {"passed": 3, "failed": 1, "rerun": 1}.items()
    result.stdout.fnmatch_lines_random(
        ["*test_ours_is_rerun?corstone-300? PASSED*", "FAILED*test_timeout*", "*Timeout*"]
    )


def test_a_long_step_shows_progress_even_while_compiling(monkeypatch, caplog):
    from pytest_executorch.frontend.graph.phases import quiet

    monkeypatch.setattr(progress, "FIRST_REPORT_SECONDS", 0.01)
    with (
        caplog.at_level(logging.INFO, progress.logger.name),
        quiet(),
        progress.announce("flashing"),
    ):
        wait_until(lambda: caplog.messages)
    assert caplog.messages[0].startswith("flashing (")
