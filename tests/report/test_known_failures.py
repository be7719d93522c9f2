"""--hil-known-failures, in whole pytest runs."""

import pytest

from pytest_executorch import CheckFailed
from pytest_executorch.errors import error_for
from pytest_executorch.fault import Fault, Kind, Site
from pytest_executorch.report.stored.known_failures import KnownFailure, load_known_failures

SUITE = """
        from pytest_executorch import BenchError

        def test_right(hil): check(hil)
        def test_audit(hil): check(hil, ops={"aten::relu": 2})
        def test_plain(): raise ValueError("3 of 8 are off")

        @pytest.mark.xfail(strict=True, reason="their runner lacks it")
        def test_unexpected_pass(): pass
"""
FILE = "--hil-known-failures=known.yaml"


def listed(project):
    known = load_known_failures(project.pytester.path / "known.yaml")
    return {name.partition("::")[2].partition("[")[0]: one.stage for name, one in known.items()}


@pytest.fixture
def recorded(project):
    project.write(SUITE)
    result = project.run(FILE, "--hil-update-known-failures")
    result.assert_outcomes(passed=2, xfailed=2)
    return project


def test_the_listed_tests_fail_as_they_did(recorded):
    stages = {"test_audit": "audit", "test_plain": "test", "test_unexpected_pass": "passes"}
    assert listed(recorded) == stages
    recorded.write(SUITE.replace("3 of 8", "5 of 8"))
    recorded.run(FILE).assert_outcomes(passed=2, xfailed=2)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"aten::relu": 2', '"aten::relu": 1', "But now it passes"),
        ('ops={"aten::relu": 2}', "opz=1", "But now it fails at stage 'test': ConfigError*"),
        ("are off", "are missing", "But now it fails at stage 'test': *are missing"),
        ("pass(): pass", "pass(): assert 0", "But now it fails, as its own mark expects"),
        ('ValueError("3', 'BenchError("3', "*BenchError: 3 of 8*"),
    ],
)
def test_another_outcome_fails(recorded, old, new, said):
    recorded.write(SUITE.replace(old, new))
    result = recorded.run(FILE)
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines([said])


def test_an_update_keeps_notes_and_tests_that_did_not_run(recorded):
    path = recorded.pytester.path / "known.yaml"
    path.write_text(path.read_text().replace("stage: test", "note: see 123\n    stage: test"))
    recorded.write(SUITE.replace('"aten::relu": 2', '"aten::relu": 1'))
    recorded.run(FILE, "--hil-update-known-failures", "-k", "audit or plain")
    assert listed(recorded) == {"test_plain": "test", "test_unexpected_pass": "passes"}
    assert "note: see 123" in path.read_text()


def test_under_xdist(project):
    without_torch = SUITE[SUITE.index("        def test_plain") :]
    project.pytester.makepyfile(test_it=f"        import pytest\n{without_torch}")
    project.run(FILE, "--hil-update-known-failures", "-n", "1")
    assert listed(project) == {"test_plain": "test", "test_unexpected_pass": "passes"}


def test_a_strict_refusal_is_never_listed(project):
    project.write('def test_weak(hil): hil.check(nn.ReLU(), (-torch.ones(4),), flow="portable")')
    project.run(FILE, "--hil-update-known-failures", "--hil-strict").assert_outcomes(failed=1)
    assert listed(project) == {}


@pytest.mark.parametrize(
    ("text", "said"),
    [(None, "*there is no*known.yaml*"), ("format: 1\ntests:\n  a: {stag: x}\n", "*:3: unknown*")],
)
def test_a_file_that_cannot_be_used(project, text, said):
    if text:
        (project.pytester.path / "known.yaml").write_text(text)
    result = project.run(FILE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([said])


def test_a_cause_holds_the_blamed_operator_and_its_numbers_may_vary():
    def blaming(count, operator):
        fault = Fault("device", Kind.WRONG_RESULT, f"{count} outputs differ", cause=operator)
        return KnownFailure.of(CheckFailed(fault))

    assert blaming(3, "aten::conv1d.out").cause == "3 outputs differ: aten::conv1d.out"
    assert blaming(3, "aten::conv1d.out").is_like(blaming(4, "aten::conv1d.out"))
    assert not blaming(3, "aten::conv1d.out").is_like(blaming(3, "aten::conv2d.out"))


@pytest.mark.parametrize(
    ("released", "today"),
    [
        ("the runner faulted on app: HardFault", "your firmware faulted on app: HardFault"),
        ("the runner hung on app: it gave no reply", "your firmware hung on app: it gave no reply"),
        (
            "stack overflow on app: the runner needs more than its 4,032 bytes of stack. Raise the "
            "target's layout.stack.: aten::relu",
            "stack overflow on app: the stack that your firmware gives hil_agent_init() has 4,096 "
            "bytes, which is too few. Enlarge it in your firmware.: aten::relu",
        ),
    ],
)
def test_a_released_file_called_a_users_firmware_the_runner(released, today):
    listed, now = (KnownFailure(stage="firmware", cause=one) for one in (released, today))
    assert now.is_like(listed)
    assert not now.is_like(listed.model_copy(update={"cause": released + "6"}))


def test_a_cause_is_joined_as_released_files_have_it():
    def cause(stage, kind, **fields):
        return KnownFailure.of(error_for([Fault(stage, kind, "it printed:", **fields)])).cause

    assert cause("build", Kind.TOOL_FAILED, cause="no such file") == "it printed: no such file"
    assert cause("firmware", Kind.SILENT, cause="  abort") == "it printed: abort"
    in_a_kernel = {"cause": "aten::relu.out", "sites": (Site(instruction=0),)}
    assert cause("firmware", Kind.SILENT, **in_a_kernel) == "it printed:: aten::relu.out"
