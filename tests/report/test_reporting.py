"""--hil-report and the closing summary, in whole pytest runs on QEMU."""

import shlex
from xml.etree import ElementTree

import pytest

from pytest_executorch.cli.main import main

from .test_rendering import Page, as_github_shows


def test_every_test_that_uses_hil_has_its_final_outcome(project):
    project.write("""
        @pytest.fixture
        def broken(): raise OSError("no data set")

        def test_without_hil(): pass
        def test_passes(hil): check(hil)
        def test_fails(hil): check(hil, ops={"aten::relu": 2})
        def test_asserts(hil): assert not check(hil)
        def test_error(broken, hil): pass
        def test_skips(hil): pytest.skip("not today")
        def test_compiles(hil): hil.compile(nn.ReLU(), (torch.ones(4),), flow="portable")
        def test_runs(hil):
            hil.run(hil.compile(nn.ReLU(), (torch.ones(4),), flow="portable"), (torch.ones(4),))
        def test_expects(hil):
            with pytest.raises(AssertionError): check(hil, ops={"aten::relu": 2})

        @pytest.mark.hil_targets("host")
        def test_elsewhere(hil): pass

        @pytest.mark.hil_xfail("audit", reason="known")
        def test_known(hil): check(hil, ops={"aten::relu": 2})
    """)
    result = project.run()
    entries = project.entries
    assert {name: (e["outcome"], e["stage"], e["checked"]) for name, e in entries.items()} == {
        "test_passes": ("passed", None, True),
        "test_fails": ("failed", "audit", False),
        "test_asserts": ("failed", None, True),
        "test_error": ("error", None, False),
        "test_skips": ("skipped", None, False),
        "test_compiles": ("passed", None, False),
        "test_runs": ("passed", None, False),
        "test_expects": ("passed", None, False),
        "test_elsewhere": ("skipped", None, False),
        "test_known": ("xfailed", "audit", False),
    }
    assert entries["test_skips"]["message"] == "not today"
    assert entries["test_elsewhere"]["message"] == "only for host"
    assert entries["test_error"]["message"] == "OSError: no data set"
    assert entries["test_known"]["message"].endswith("known")
    passed = entries["test_passes"]
    assert (passed["launcher"], passed["runtime"], passed["board"]) == ("qemu", "bundled", None)
    assert passed["operators"] == ["aten::relu.out"]
    assert passed["metrics"]["cost"] == passed["metrics"]["cost_by_operator"]["aten::relu.out"] > 0
    bundles = [path.name for path in project.pytester.path.glob("out/bundles/*")]
    assert [name.partition("-")[0] for name in bundles] == ["test_fails"]
    result.stdout.fnmatch_lines(["*2 failed, 1 error, 1 passed, 1 ran nothing, 1 ran unchecked*"])


def test_a_mismatch_leaves_an_error_map_and_a_line_that_repeats_it(project, monkeypatch, capsys):
    project.pytester.makefile(".yaml", mine="extends: corstone-300\n")
    project.write("""
        from pytest_executorch import PortableFlow

        class Wrong(PortableFlow):
            def lower(self, exported, target, options):
                other = torch.export.export(nn.ReLU(), (torch.ones(2, 4),))
                return super().lower(other, target, options)

        def test_wrong(hil):
            hil.check(nn.Tanh(), (torch.linspace(0, 2, 8).reshape(2, 4),), flow=Wrong())
    """)
    result = project.run("--hil-timeout=90", target="mine.yaml")
    (mismatch,) = project.entries["test_wrong"]["checks"][0]["mismatches"]
    assert [[used > 1 for used in row] for row in mismatch["error_map"]] == [
        [False, True, True, True],
        [True] * 4,
    ]
    assert 'aria-label="Error map"' in project.read("out/report.html")
    (line,) = (line for line in result.outlines if line.startswith("et-hil replay"))
    assert "--hil-timeout=90" in line
    monkeypatch.setenv("HIL_CACHE", str(project.cache_dir))
    capsys.readouterr()
    assert main(shlex.split(line)[1:]) == 1
    assert "FAILED at stage 'lower'" in capsys.readouterr().out


def test_without_a_report_the_summary_is_shown_and_nothing_is_written(project):
    project.write("""
        def test_float(hil):
            hil.check(nn.Sequential(nn.Linear(4, 4), nn.Softplus()), (torch.randn(2, 4),))
        def test_fails(hil): check(hil, ops={"aten::relu": 2})
    """)
    result = project.run("--hil-report=", cross_check=True)
    result.stdout.fnmatch_lines(
        [
            "     to run ExecuTorch's here, give --executorch-sdk for a cortex-m55",
            "*= hil =*",
            "corstone-300 (qemu, bundled): 1 failed, 1 passed",
            "  qemu: QEMU mps3-an547*",
            "  bundled: *not ExecuTorch's*",
            "  host cross-check: passed for 1 check, did not run for 1 check",
            "  ExecuTorch's own kernels ran ? of * calls, in the cross-check on the host.",
            "test_float* instructions",
            "Float operators left in quantized programs:",
            "*aten::exp.out* from module '1' (Softplus): *no annotation*",
        ]
    )
    assert not [*project.pytester.path.rglob("*.zip"), *project.pytester.path.rglob("report.*")]


def test_boards_that_were_set_aside_are_named(project, monkeypatch):
    monkeypatch.setattr(
        "pytest_executorch.device.boards.records.set_aside",
        lambda path, since: {"left": "no probe"},
    )
    project.write("def test_nothing(hil): pass")
    project.run().stdout.no_fnmatch_line("*set aside*")
    project.pytester.makefile(".yaml", boards="boards: []\n")
    result = project.run("--hil-boards=boards.yaml")
    result.stdout.fnmatch_lines(["Boards set aside:", "  left: no probe"])


def test_a_test_id_with_markup_stays_text_in_every_file(project):
    text = "<img src=x>`a`|b``"
    project.write(f"""
        @pytest.mark.parametrize("text", [{text!r}])
        def test_two(hil, text):
            check(hil)
            check(hil, 8)
    """)
    nodeid = f"test_it.py::test_two[{text}-corstone-300]"
    result = project.update("--junitxml=junit.xml")
    assert f"  new: {nodeid}" in result.outlines
    assert project.recorded == [project.entries["test_two"]["nodeid"]] == [nodeid]
    for html in (project.read("out/report.html"), as_github_shows(project.read("out/report.md"))):
        page = Page(html)
        assert nodeid in page.text
        assert "img" not in page.tags

    case = ElementTree.fromstring(project.read("junit.xml")).find(".//testcase")
    properties = {one.get("name"): one.get("value") for one in case.iter("property")}
    assert text in case.get("name")
    assert (properties["hil.launcher"], properties["hil.cost_unit"]) == ("qemu", "instructions")
    assert int(properties["hil.cost"]) < int(properties["hil.2.cost"])


def test_a_report_folder_that_is_a_file_is_refused_before_any_test(project):
    project.write("def test_nothing(hil): pass")
    (project.pytester.path / "out").touch()
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--hil-report: *out is not a folder*"])


def test_a_report_that_cannot_be_written_fails_the_run(project):
    project.write("import os\ndef test_it(hil): os.makedirs('out/report.json')")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: cannot write *report.json*"])
