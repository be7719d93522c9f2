import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pytest_executorch import ConfigError, Harness
from pytest_executorch.cache import Cache
from pytest_executorch.cli.main import main


def writing(content):
    return lambda folder: (folder / "data").write_bytes(content)


def test_concurrent_users_produce_an_entry_once(tmp_path):
    calls = []

    def use(_):
        folder = Cache(tmp_path).get(
            "kind", "key", lambda f: calls.append(writing(b"x" * 10**6)(f))
        )
        return (folder / "data").stat().st_size

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(8))) == {10**6}
    assert len(calls) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "data").write_bytes(b"evil"),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "manifest.json").write_bytes(b"\xff{"),
        lambda folder: (folder / "manifest.json").unlink(),
        lambda folder: (folder / "extra").mkdir(),
    ],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cache = Cache(tmp_path)
    damage(cache.get("kind", "key", writing(b"good")))
    assert (cache.get("kind", "key", writing(b"anew")) / "data").read_bytes() == b"anew"


def test_a_damaged_runner_is_rebuilt(tmp_path, relu_program):
    harness = Harness("host", runtime="bundled", cache_dir=tmp_path)
    harness.run(*relu_program).runner.elf.write_bytes(b"\x7fELF")
    next(tmp_path.glob("*/entries/objects/*/object.o")).write_bytes(b"")
    assert torch.equal(harness.run(*relu_program).outputs, relu_program[1][0].relu())


@pytest.mark.slow
def test_a_killed_writer_leaves_no_entry_and_no_lock(tmp_path):
    script = (
        "import os, sys; from pytest_executorch.cache import Cache\n"
        "def die(folder): (folder / 'data').write_bytes(b'half'); os.kill(os.getpid(), 9)\n"
        "Cache(sys.argv[1]).get('kind', 'key', die)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], timeout=60).returncode == -9
    cache = Cache(tmp_path)
    assert cache.find("kind", "key") is None
    assert (cache.get("kind", "key", writing(b"whole")) / "data").read_bytes() == b"whole"

    (draft,) = tmp_path.glob("*/drafts/*")
    os.utime(draft, (0, 0))
    cache.prune(1 << 30)
    assert not draft.exists()


def test_a_full_disk_is_a_clear_error_and_leaves_nothing(tmp_path):
    def fill(folder):
        writing(b"half")(folder)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(ConfigError, match=r"No space left on device.*--hil-cache"):
        Cache(tmp_path).get("kind", "key", fill)
    assert Cache(tmp_path).entries() == []


def test_pruning_drops_the_least_recently_used(tmp_path):
    cache = Cache(tmp_path)
    for age, key in enumerate("abc"):
        os.utime(cache.get("kind", key, writing(bytes(1000))), (age, age))
    cache.find("kind", "a")
    cache.prune(2500)
    assert [key for key in "abc" if cache.find("kind", key)] == ["a", "c"]
    assert cache.prune(0, spare_seconds=600) == 0


def test_the_command_shows_and_clears_only_its_own_files(tmp_path, capsys):
    Cache(tmp_path).get("programs", "key", writing(bytes(5000)))
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["cache", f"--hil-cache={tmp_path}"]) == 0
    assert "programs" in capsys.readouterr().out
    assert main(["cache", "prune", "--limit=lots", f"--hil-cache={tmp_path}"]) == 2
    assert main(["cache", "clear", f"--hil-cache={tmp_path}"]) == 0
    assert "holds 0 bytes" in capsys.readouterr().out
    assert (tmp_path / "notes.txt").exists()
