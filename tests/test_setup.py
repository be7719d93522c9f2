"""The programs that the tests need are named when missing, and installed without their services."""

import os
import shutil
import sys

import pytest

from pytest_executorch import process
from tests.support import ROOT

# Does what a package's own script does to the service that it ships.
APT_GET = """
[ "$1" = install ] || exit 0
cd "$DPKG_ROOT"
touch new.service && chmod +x new.service
ln -s "$PWD/new.service" etc/systemd/system/multi-user.target.wants/new.service
ln -s "$PWD/new.service" etc/rc2.d/S01new
usr/sbin/policy-rc.d new start
echo $? >verdict
"""
UPDATE_RC_D = 'cd "$DPKG_ROOT/etc/rc2.d" && [ "$2" = disable ] && mv "S01$1" "K01$1"'


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the set-up whose list has one more program, which no machine has."""
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    (tmp_path / "tests").mkdir()
    shutil.copy(ROOT / "tests/conftest.py", tmp_path / "tests")
    with (tmp_path / ".ci/programs.txt").open("a") as listing:
        listing.write("absent-program  its-package\n")
    return tmp_path


@pytest.mark.slow
def test_a_missing_program_is_named_before_any_test(checkout):
    search_path = os.pathsep.join([str(ROOT), *sys.path])
    finished = process.run(
        [sys.executable, "-m", "pytest", "tests"],
        timeout=300,
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": search_path},
    )
    assert finished.status == pytest.ExitCode.USAGE_ERROR
    assert "the tests need absent-program (package its-package)." in finished.output


def test_the_same_list_decides_what_is_installed(checkout):
    write_script(checkout / ".ci/install-without-services", 'echo "installing $*"')
    write_script(checkout / "bin/sudo", 'exec "$@"')
    write_script(checkout / "bin/apt-get", "exit 1")
    variables = {"PATH": f"{checkout}/bin:{os.environ['PATH']}", "PYTHON": sys.executable}
    finished = process.run(["bash", checkout / ".ci/system-packages"], timeout=60, env=variables)
    assert (finished.status, finished.output) == (0, "installing its-package\n")


@pytest.mark.parametrize("has_policy", [False, True])
@pytest.mark.parametrize(("ending", "status"), [("", 0), ("exit 100", 100), ("kill $PPID", 1)])
def test_installing_starts_and_enables_no_service(tmp_path, has_policy, ending, status):
    sbin, runlevel = tmp_path / "usr/sbin", tmp_path / "etc/rc2.d"
    wanted = tmp_path / "etc/systemd/system/multi-user.target.wants"
    write_script(tmp_path / "own.service", "")
    for link in (runlevel / "S01own", wanted / "own.service"):
        link.parent.mkdir(parents=True)
        link.symlink_to(tmp_path / "own.service")
    write_script(sbin / "apt-get", APT_GET + ending)
    write_script(sbin / "update-rc.d", UPDATE_RC_D)
    if has_policy:
        write_script(sbin / "policy-rc.d", "exit 0")
    before = {path: path.read_text() for path in sbin.iterdir()}

    finished = process.run(
        ["bash", ROOT / ".ci/install-without-services", "new"],
        timeout=60,
        env={"PATH": f"{sbin}:{os.environ['PATH']}", "DPKG_ROOT": str(tmp_path)},
    )

    assert finished.status == status, finished.output
    assert (tmp_path / "verdict").read_text() == "101\n"
    assert sorted(path.name for path in runlevel.iterdir()) == ["K01new", "S01own"]
    assert [path.name for path in wanted.iterdir()] == ["own.service"]
    assert {path: path.read_text() for path in sbin.iterdir()} == before
