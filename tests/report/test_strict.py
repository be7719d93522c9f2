"""--hil-strict, and what is said without it, in whole pytest runs."""

from dataclasses import replace

import pytest

from models.known_faults import CASES
from pytest_executorch import Harness
from pytest_executorch.config.settings import Settings
from pytest_executorch.device.unused import unused_settings
from tests.fakes.sdk import StandInSdk

WEAK = """
        def weak(hil, **options):
            hil.check(nn.ReLU(), (-torch.ones(4),), flow="portable", **options)

        def test_weak(hil): weak(hil)
"""
MISSPELT = """
        @pytest.mark.hil_targets("corstone300")
        def test_name(hil): pass

        @pytest.mark.hil_targets("corstone-*", "cortx-*")
        def test_pattern(hil): pass

        @pytest.mark.hil_xfail("audit", targets=["hots"])
        def test_xfail(hil): pass

        @pytest.mark.hil_targets("HOST", "cortex-m?", "my-board", "corstone-320")
        def test_elsewhere(hil): pass
"""
FOR_THE_NPU = """
        def on_npu(hil): hil.run("npu.pte", (torch.ones(1, 3, 8, 8),))

        def test_npu(hil): on_npu(hil)
"""


def outcomes(project):
    return {name: entry["outcome"] for name, entry in project.entries.items()}


@pytest.fixture
def with_npu_program(project, corstone):
    program = corstone.compile(*CASES["control_conv_relu"](), flow="ethos-u")
    (project.pytester.path / "npu.pte").write_bytes(program.pte)
    return project


def test_a_check_that_did_not_run_fails(with_npu_program):
    project = with_npu_program
    project.write(f"""{FOR_THE_NPU}
        @pytest.mark.xfail
        def test_marked(hil): on_npu(hil)

        def test_caught(hil):
            with pytest.raises(BaseException): on_npu(hil)

        def test_other_flow(hil): hil.check(nn.ReLU(), (torch.ones(4),), flow="cortex-m")
        def test_own_skip(hil): pytest.skip("not today")
        def test_passes(hil): check(hil, 16)
    """)
    assert project.run("-k", "npu").ret == pytest.ExitCode.OK
    assert outcomes(project) == {"test_npu": "skipped"}

    assert project.run("--hil-strict", "--hil-flow=portable").ret == pytest.ExitCode.TESTS_FAILED
    assert outcomes(project) == {
        **dict.fromkeys(("test_npu", "test_marked", "test_caught"), "failed"),
        **{"test_other_flow": "skipped", "test_own_skip": "skipped", "test_passes": "passed"},
    }
    for name in ("report.json", "report.md", "report.html"):
        assert "--hil-strict: not run, since the qemu launcher has no NPU" in project.read(
            f"out/{name}"
        )


def test_a_weak_check_fails_unless_its_own_test_accepts_it(project):
    project.write(f"""{WEAK}
        from pytest_executorch import WeakCheckWarning

        @pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
        def test_accepted(hil): weak(hil)

        def test_expected(hil):
            with pytest.warns(WeakCheckWarning): weak(hil)

        @pytest.mark.hil_xfail("audit")
        def test_also_wrong(hil): weak(hil, ops={{"aten::relu": 2}})
    """)
    project.run("-Wignore").assert_outcomes(passed=3, xfailed=1)
    result = project.run("-Wignore", "--hil-strict", cross_check=True)
    result.assert_outcomes(failed=1, passed=2, xfailed=1)
    failed = project.entries["test_weak"]
    assert failed["message"].startswith("--hil-strict: the check is weak: the reference for")
    assert (failed["checks"][0]["cross_check"], failed["checks"][0]["bundle"]) == ("passed", None)
    (warning,) = project.entries["test_accepted"]["checks"][0]["warnings"]
    assert f"Weak: {warning}" in project.read("out/report.html")


def test_a_misspelt_target_warns_and_then_fails(project):
    project.write(MISSPELT)
    result = project.run("--hil-other-target=Corstone-320")
    result.assert_outcomes(passed=2, skipped=2, warnings=3)
    result.stdout.fnmatch_lines(
        ["*hil_targets names 'corstone300', *Did you mean 'corstone-300'?*"]
    )
    project.run("--hil-other-target=corstone-320", "--hil-strict").assert_outcomes(
        failed=3, skipped=1
    )
    assert "Did you mean 'host'?" in project.entries["test_xfail"]["message"]


@pytest.mark.parametrize("marker", ["hil_targets(['host'])", "hil_xfail('audit', targets=[3])"])
def test_targets_that_are_not_names_are_a_usage_error(project, marker):
    project.write(f"@pytest.mark.{marker}\ndef test_it(hil): pass")
    assert project.run().ret == pytest.ExitCode.USAGE_ERROR


def test_an_unused_inventory_is_named_and_then_fails(project):
    project.pytester.makefile(".yaml", boards="boards: []\n")
    project.write("def test_it(hil): check(hil, 16)\ndef test_plain(): pass")
    said = "boards.yaml went unused: corstone-300 runs on qemu"
    result = project.run("--hil-boards=boards.yaml")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines([f"hil: the inventory *{said}", "Given, and not used:", f"*{said}"])
    assert all(said in project.read(f"out/report.{kind}") for kind in ("json", "md", "html"))

    project.update("--hil-boards=boards.yaml", "--hil-strict").assert_outcomes(passed=1, failed=1)
    assert said in project.entries["test_it"]["message"]
    assert project.recorded == []
    result = project.run("--hil-boards=boards.yaml", "--hil-strict", "-k", "plain")
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_what_is_used_by_no_target_is_unused(tmp_path, cache_dir):
    sdk = StandInSdk.create(tmp_path / "m55").root
    (fvp := tmp_path / "FVP").touch()

    def unused(*targets, **given):
        settings = replace(Settings(**given), cache_dir=cache_dir)
        devices = [Harness(name, **settings.harness_keywords).station for name in targets]
        return " ".join(unused_settings(settings, devices))

    assert unused("corstone-300", "cortex-m4", "host", sdks=[sdk], fvp=fvp) == ""
    assert "built for cortex-m55 or cortex-m85 (hard" in unused("cortex-m4", sdks=[sdk])
    assert "bundled runtime was insisted on" in unused(
        "corstone-300", sdks=[sdk], runtime="bundled"
    )
    assert "is not a directory" in unused("host", sdks=[tmp_path / "absent"])
    assert unused("cortex-m4", fvp=fvp) == f"the FVP {fvp} went unused: cortex-m4 runs on qemu"
    assert "tags (nightly) went unused" in unused("cortex-m4", board_tags=["nightly"])


def test_with_no_target_nothing_is_skipped(project):
    project.write("def test_it(hil): pass")
    result = project.pytester.runpytest_inprocess("--hil-strict")
    result.assert_outcomes(errors=1)
    assert "--hil-strict: no target is chosen" in result.stdout.str()


def test_it_holds_under_xdist(with_npu_program):
    project = with_npu_program
    project.write(FOR_THE_NPU + MISSPELT)
    result = project.run("-n1", "--hil-strict", "-k", "npu or test_name")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert outcomes(project) == {"test_npu": "failed", "test_name": "failed"}
    assert project.report["complete"]


def test_a_marker_does_not_excuse_a_refusal_that_the_test_caught(project):
    project.write(f"""{WEAK}
        @pytest.mark.hil_xfail("audit")
        def test_caught(hil):
            with pytest.raises(BaseException): weak(hil)
            check(hil, 16, ops={{"aten::relu": 0}})
    """)
    project.run("--hil-strict", "-k", "caught").assert_outcomes(failed=1)
