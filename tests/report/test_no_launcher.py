"""--hil-launcher=none: the host stages alone, gated, and never taken for a run on a device."""

import shutil

import pytest
import torch

from models.known_faults import CASES
from pytest_executorch import CannotRun, CheckFailed, Harness
from pytest_executorch.cli.main import main
from pytest_executorch.frontend.compiler.flows import PortableFlow

NONE = "--hil-launcher=none"
NPUS = ("corstone-300", "corstone-300-u65", "corstone-320")
NETWORK = """
        def test_network(hil):
            model = nn.Sequential(nn.Conv2d(3, {width}, 3), nn.ReLU())
            hil.check(model, (torch.randn(1, 3, 8, 8),), flow="ethos-u", float_ops="forbid")
"""


@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@pytest.mark.parametrize("target", NPUS[1:])  # The suite in `models` has the U55's.
def test_a_dropped_activation_fails_at_lower(target, cache_dir):
    harness = Harness(target, launcher="none", cache_dir=cache_dir)
    with pytest.raises(CheckFailed, match="stage 'lower'"):
        harness.check(*CASES["conv_hardtanh_cat"](), flow="ethos-u")


def test_a_wider_network_fails_the_baseline_on_velas_figures(project):
    options = (NONE, "--hil-strict", "-v", *(f"--hil-target={name}" for name in NPUS[1:]))
    project.write(NETWORK.format(width=4))
    result = project.update(*options)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(
        [
            "*test_network?corstone-300? PASSED (host stages only)*",
            "corstone-320 (none, none): 1 passed host stages only",
            "Vela's estimates, not measured:",
            "*bytes of SRAM*cycles; * operators on the NPU and 2 on the CPU",
        ]
    )
    for entry in project.report["tests"]:
        assert (entry["launcher"], entry["runtime"], entry["checked"]) == ("none", "none", False)
        assert (entry["metrics"]["npu_cycles"], entry["checks"][0]["kernels"]) == (None, {})
    for name in ("out/report.md", "out/report.html"):
        assert "passed host stages only" in project.read(name)
        assert "estimates, not measured" in project.read(name)

    project.write(NETWORK.format(width=48))
    result = project.gate(*options)
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*vela_cycles * cycles by Vela's estimate (+*"])
    for entry in project.report["tests"]:
        worse = {one["metric"] for one in entry["gate"]["changes"] if one["verdict"] == "regressed"}
        assert entry["stage"] == "baseline"
        assert {"vela_cycles", "vela_flash_bytes"} <= worse
        assert {"vela_sram_bytes", "vela_dram_bytes"} & worse


def test_it_does_not_stand_in_for_a_device(project, capsys):
    project.write("def test_it(hil):\n    check(hil)")
    project.update().assert_outcomes(passed=1)
    shutil.copy("out/report.json", "on_qemu.json")
    project.gate(NONE).stdout.fnmatch_lines(
        ["*recorded on (qemu, bundled), and ran on (none, none)"]
    )
    project.run(NONE).assert_outcomes(passed=1)
    assert main(["compare", "on_qemu.json", "out/report.json"]) == 1
    assert "and ran on (none, none)" in capsys.readouterr().out


def test_a_failure_that_is_expected_of_a_device_is_left_alone(project):
    project.write("""
        @pytest.mark.hil_xfail(stage="device")
        def test_marked(hil):
            check(hil)

        def test_listed(hil):
            check(hil)
    """)
    known = (
        "format: 1\ntests:\n  test_it.py::test_listed[corstone-300]: {stage: device, cause: x}\n"
    )
    (project.pytester.path / "known.yaml").write_text(known)
    options = (NONE, "--hil-known-failures=known.yaml")
    project.run(*options).assert_outcomes(passed=2)
    project.run(*options, "--hil-update-known-failures").assert_outcomes(passed=2)
    assert "test_listed" in project.read("known.yaml")


def test_what_the_host_cannot_judge_does_not_pass(cache_dir, relu_program, monkeypatch, tmp_path):
    class Opaque(PortableFlow):
        def host_graph(self, *_):
            raise NotImplementedError

    monkeypatch.setenv("PATH", str(tmp_path))  # It needs neither a compiler nor QEMU.
    harness = Harness("corstone-300", launcher="none", cache_dir=cache_dir)
    (program, inputs), relu = relu_program, torch.nn.ReLU()
    result = harness.check(relu, inputs, flow="portable")
    assert (result.launcher, result.outputs, result.metrics.error_abs) == ("none", None, 0)
    for unjudged in (
        lambda: harness.run(program, inputs),
        lambda: harness.check(program, inputs, reference=relu),
        lambda: harness.check(relu, inputs, flow=Opaque()),
        lambda: harness.evaluate(relu, [(inputs[0][None], torch.tensor([11]))], flow="portable"),
    ):
        with pytest.raises(CannotRun, match="the launcher is 'none'"):
            unjudged()
