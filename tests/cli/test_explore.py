import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from pytest_executorch.fault import Fault, Kind, Site
from pytest_executorch.frontend.exploring.outcome import NetworkOutcome
from pytest_executorch.frontend.exploring.survey import Survey

FAILS_AT_ONCE = "--seed=2"  # Its first network breaks a rule, and its second passes.


def fault(operator, rule):
    sites = (Site(operator=f"cortex_m::{operator}.out"),)
    return Fault("audit", Kind.BROKEN_RULE, "", sites=sites, facts={"rule": rule})


def test_failures_are_grouped_by_key_whatever_order_they_end_in():
    faults = {5: fault("pad", "a"), 2: fault("pad", "a"), 3: fault("pad", "b"), 0: None}
    survey = Survey()
    for number, found in faults.items():
        survey.add(NetworkOutcome(number, "", found, None, faults[2]), compares=True)
    assert [(one.count, one.file_name) for one in survey.groups] == [
        (2, "test_a_pad_2.py"),
        (1, "test_b_pad_3.py"),
    ]
    assert (survey.checked, survey.failed) == (4, 3)
    assert [one.number for one in survey.differences] == [0]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--count=0", "--count must be at least 1"),
        ("--shrink-budget=nan", "a number of seconds"),
        ("--agreement", "give --executorch-sdk"),
        (f"--out={__file__}", "must be a folder"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(et_hil, option, cause):
    status, said = et_hil("explore", option)
    assert (status, cause in said) == (2, True)


def test_a_failure_leaves_a_shrunk_test_that_fails_alike(et_hil, tmp_path, pytester, cache_dir):
    status, said = et_hil("explore", FAILS_AT_ONCE, "--count=2", "--jobs=1", f"--out={tmp_path}/o")
    assert status == 1
    assert "2 of 2 networks checked: 1 passed, and 1 failed with 1 distinct fault" in said
    (written,) = tmp_path.glob("o/*")
    assert "class Model" in written.read_text()
    run = pytester.runpytest(written, "--target=corstone-300", f"--hil-cache={cache_dir}")
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["*breaks the rule portable-broadcast*"])


def test_ctrl_c_keeps_what_was_found_and_leaves_no_process(tmp_path, cache_dir):
    command = [Path(sys.executable).with_name("et-hil"), "explore", FAILS_AT_ONCE, "--jobs=1"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command.append(f"--hil-cache={cache_dir}")
    with psutil.Popen(command, cwd=tmp_path, start_new_session=True, **streams) as run:
        try:
            assert run.stderr.readline() == "1 of 100 checked: 1 failed\n"
            children = run.children(recursive=True)
            os.killpg(run.pid, signal.SIGINT)
            said, errors = run.communicate(timeout=60)
        finally:
            run.returncode is None and run.kill()
    assert (run.returncode, errors) == (130, "")
    assert "of 100 networks checked" in said
    assert "class Network" in next(tmp_path.glob("hil-explore/test_*_0.py")).read_text()
    alive = psutil.wait_procs(children, timeout=20)[1]
    assert [one for one in alive if one.status() != psutil.STATUS_ZOMBIE] == []
