"""We replace and remove only what we wrote, never through a link, and one run at a time."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pytest_executorch import Harness
from pytest_executorch.cache import Cache
from pytest_executorch.cli.arrays import write_outputs
from pytest_executorch.device.boards.flashers import mps3, uf2
from pytest_executorch.errors import ConfigError
from pytest_executorch.firmware.generated_folder import holding
from pytest_executorch.frontend.shrinking.reproducer import Reproducer
from pytest_executorch.report.stored.folder import (
    bundle_name,
    claimed,
    remove_reproducers,
    write_report,
)
from tests.files.test_programs import calling, saved
from tests.report.samples import entry, report

pytestmark = pytest.mark.quick

MINE = "my notes"
REPRODUCER = Reproducer("lower", [], "", None, None, [], False, True, 1)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture(params=["file", "link", "dangling link", "pipe"])
def plant(request):
    """Puts something of the user's at a path, and sees afterwards that it has stayed."""
    planted, outside = {}, Path("outside").absolute()
    outside.write_text(MINE)

    def put(name):
        (path := Path(name).absolute()).parent.mkdir(parents=True, exist_ok=True)
        if request.param == "file":
            path.write_text(MINE)
        elif request.param == "pipe":
            os.mkfifo(path)
        else:
            path.symlink_to(outside if request.param == "link" else f"{outside}.absent")
        planted[path] = path.lstat()

    yield put
    for path, before in planted.items():
        assert (path.lstat().st_ino, path.lstat().st_size) == (before.st_ino, before.st_size)
    assert (outside.read_text(), Path(f"{outside}.absent").exists()) == (MINE, False)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("check theirs.pte x.npy --bundle=out", "out"),
        ("merge given --out=out", "out/report.md"),
        ("compare given given --out=out", "out/report.html"),
        ("baseline given --out=out", "out"),
        ("doctor --run --out=out", "out"),
        ("virtual-boards --target=corstone-300 --out=out", "out"),
        ("agent --out=out", "out/.lock"),
    ],
)
def test_a_command_refuses_an_output_that_is_the_users(et_hil, plant, command, output):
    saved(calling("aten::relu.out"))
    write_report(report(entry()), Path("given"))
    plant(output)
    status, said = et_hil(*command.split())
    assert (status, output in said) == (2, True), said


@pytest.mark.parametrize("name", ["report.json", "report.md", "report.html"])
def test_so_does_pytest(pytester, plant, name):
    plant(f"mine/{name}")
    result = pytester.runpytest_inprocess("--hil-target=typo", "--hil-report=mine")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*cannot write*{name}*"])
    assert names_in("mine") == [name]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("out/output_0.npy", lambda: write_outputs(Path("out"), [1.0], [])),
        (
            "small.py",
            lambda: REPRODUCER.save("small.py"),
        ),
        ("drive/HIL.UF2", lambda: uf2._copy(b"UF2\n", Path("drive"))),
    ],
)
def test_and_so_do_other_writers(plant, name, write):
    plant(name)
    with pytest.raises(ConfigError, match="cannot write"):
        write()


def test_what_is_only_named_like_ours_is_not_removed(plant):
    plant(stale := f"out/{bundle_name(entry(), 1)}")
    for suffix in ("py", "zip", "pte"):
        plant(f"out/reproducers/repro_a_{'0' * 12}.{suffix}")
    write_report(report(entry()), Path("out"))
    remove_reproducers(Path("out/reproducers"))
    assert (os.path.lexists(stale), len(names_in("out/reproducers"))) == (True, 3)


def test_an_input_is_no_output(et_hil):
    path = saved(calling("aten::relu.out"))
    write_report(report(entry()), Path("given"))
    for command in (f"check {path} x.npy --bundle=./x.npy", "merge given --out=given"):
        status, said = et_hil(*command.split())
        assert (status, "one of the inputs" in said) == (2, True)


def test_outputs_replace_earlier_outputs_and_no_other_array():
    for value in (np.arange(6.0).reshape(2, 3), np.frombuffer(b"\n\n", "u1")):
        write_outputs(Path(), [value], [])
        np.testing.assert_array_equal(np.load("output_0.npy"), value, strict=True)
    with pytest.raises(ConfigError, match="one of the inputs"):
        write_outputs(Path(), [1], [Path("output_0.npy")])
    np.save("output_0.npy", np.ones(3))
    with pytest.raises(ConfigError, match="not a file of this kind"):
        write_outputs(Path(), [1], [])


def test_a_subfolder_that_is_a_link_is_not_followed():
    Path("outside/key").mkdir(parents=True)
    for name in ("out/bundles", "out/reproducers", "agent/src", "hil-cache-v1/entries/kind"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).symlink_to(Path("outside").absolute())
    Path("agent/hil-agent.json").write_text("{}")
    for block in (claimed(Path("out")), holding(Path("agent"), {"src/a.c": ""})):
        with pytest.raises(ConfigError, match="it is a link"), block:
            pass
    with pytest.raises(ConfigError, match="it is a link"):
        remove_reproducers(Path("out/reproducers"))
    Cache(".").prune(-1)
    assert names_in("outside") == ["key"]


def test_each_list_of_the_users_on_an_mps3_is_kept():
    for text in ("first", "first", "second"):
        Path("images.txt").write_text(text)
        mps3._keep_a_copy(Path("images.txt"))
    copies = {path.suffix: path.read_text() for path in Path().glob("images.*")}
    assert copies == {".txt": "second", ".bak": "first", ".001": "second"}


def test_a_second_run_on_a_report_folder_is_refused(pytester):
    with claimed(Path("out")):
        write_report(report(entry()), Path("out"))
        result = pytester.runpytest_inprocess("--hil-target=host", "--hil-report=out")
    result.stderr.fnmatch_lines(["*another run is writing in*"])
    assert names_in("out") == ["report.html", "report.json", "report.md"]
    with claimed(Path("out")):
        assert names_in("out") == [".hil-lock"]


def test_the_cache_is_not_cleared_under_a_check(et_hil, monkeypatch):
    monkeypatch.setattr("pytest_executorch.cache._CLEARING_WAIT_SECONDS", 0)
    cache = Cache("cache")
    with cache.in_use():
        folder = cache.get("kind", "key", lambda draft: (draft / "data").touch())
        status, said = et_hil("cache", "clear", "--hil-cache=cache")
    assert (status, "is using the cache" in said, folder.exists()) == (2, True, True)


def test_a_cache_that_is_deleted_under_a_check_is_named():
    def lose(draft):
        shutil.rmtree("cache")
        (draft / "data").touch()

    with pytest.raises(ConfigError, match="deleted while it was in use"), Cache("cache").in_use():
        Cache("cache").get("kind", "key", lose)


@pytest.mark.slow
def test_a_run_goes_on_after_its_cache_is_deleted():
    path, x = saved(calling("aten::relu.out")), np.load("x.npy")
    with Harness("corstone-300", launcher="qemu", cache_dir="cache") as harness:
        for _ in range(2):
            np.testing.assert_array_equal(harness.run(path, (x,)).outputs, x.clip(0))
            shutil.rmtree("cache")
