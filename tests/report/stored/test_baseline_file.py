import errno
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_executorch import ConfigError
from pytest_executorch.report.stored.baseline_file import load_baseline, update_baseline

from ..samples import NODEID, baseline, check, entry


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "baseline.yaml"
    update_baseline(path, [entry()])
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_it_reads_back_what_was_recorded(path):
    assert load_baseline(path) == baseline()


@pytest.mark.parametrize(
    "start", [None, "# Ours.\nformat: 1\nthresholds:\n  cost: 9%\ntests: {}\n"]
)
def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path, start):
    path = tmp_path / "baseline.yaml"
    if start:
        path.write_text(start)
    update_baseline(path, [entry()])
    text = path.read_text()
    for length in range(text.rindex("true")):
        path.write_text(text[:length])
        with pytest.raises(ConfigError):
            load_baseline(path)
    with pytest.raises(ConfigError, match=r"baseline\.yaml is cut short"):
        update_baseline(path, [entry()])


def test_the_text_does_not_depend_on_the_order_of_the_tests(tmp_path):
    entries = [entry(nodeid="b"), entry(nodeid="a"), entry(nodeid="a", launcher="board")]
    update_baseline(tmp_path / "one", entries)
    update_baseline(tmp_path / "two", reversed(entries))
    assert (tmp_path / "one").read_text() == (tmp_path / "two").read_text()
    assert list(load_baseline(tmp_path / "one").tests) == ["a", "b"]


def test_one_changed_figure_changes_one_line(path):
    before = path.read_text().splitlines()
    update_baseline(path, [entry(check(stack_bytes=2400))])
    after = path.read_text().splitlines()
    changed = [new for old, new in zip(before, after, strict=True) if old != new]
    assert changed == ["      stack_bytes: 2400"]


def test_an_update_keeps_thresholds_their_comments_other_tests_and_the_files_mode(path):
    edit(path, "cost: 2%", "cost: 10%  # The boards are noisy.")
    path.chmod(0o640)
    update_baseline(path, [entry(nodeid="another")])
    assert "cost: 10%  # The boards are noisy.\n" in path.read_text()
    assert list(load_baseline(path).tests) == ["another", NODEID]
    assert path.stat().st_mode & 0o777 == 0o640


def test_thresholds_below_the_tests_are_kept_too(tmp_path):
    path = tmp_path / "baseline.yaml"
    path.write_text("format: 1\ntests: {}\nthresholds: {flash_bytes: 1K}\n")
    update_baseline(path, [entry()])
    assert load_baseline(path) == baseline(flash_bytes="1K")


@pytest.mark.parametrize(
    "nodeid",
    ["a.py::t[<b>`x`|y: #z</b>]", "a.py::T[É\n\t'\"\x1b\u2028]", "null", "*a", "x" * 2000],
    ids=["markup", "controls", "null", "alias", "long"],
)
def test_any_test_id_survives(path, nodeid):
    update_baseline(path, [entry(nodeid=nodeid)])
    assert set(load_baseline(path).tests) == {nodeid, NODEID}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  # A remark.\n").encode(),
        lambda text: text.replace("launcher: qemu", "Launcher: QEMU").encode(),
        lambda text: text.replace("tests:\n", "TESTS:\n").encode(),
        lambda text: text.replace("gcc 12", "gcc\xa012").encode(),
        lambda text: text.replace("524288", "512K").encode(),
        lambda text: text.replace("524288", "512 KiB").encode(),
        lambda text: text.replace("524288", "0x80000").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "comments", "case", "top-case", "nbsp", "k", "kib", "hex"],
)
def test_files_as_people_write_them(path, rewrite):
    path.write_bytes(rewrite(path.read_text()))
    assert load_baseline(path) == baseline()
    update_baseline(path, [entry()])
    assert load_baseline(path) == baseline()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cost: 2%", "cost: 2,5%", "not a threshold"),
        ("cost: 2%", "cost: -1", "not a threshold"),
        ("cost: 2%", "cost: nan", "not a threshold"),
        ("cost: 2%", "costs: 2%", "Did you mean 'cost'?"),
        ("cost: 2%", "stack_bytes: 2%", "is repeated"),
        ("sqnr_db: 40.0", "sqnr_db: nan", "finite"),
        ("flash_bytes: 25000", "flash_bytes: lots", "not a size"),
        ("format: 1", "format: 2", "Upgrade pytest-executorch"),
        ("  - target:", "  - tagret:", "Did you mean 'target'?"),
    ],
)
def test_a_mistake_gives_its_line(path, old, new, cause):
    line = path.read_text().partition(old)[0].count("\n") + 1
    edit(path, old, new)
    with pytest.raises(ConfigError, match=f"baseline.yaml:{line}: .*{re.escape(cause)}"):
        load_baseline(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_update_keeps_the_comments_in_any_encoding(path, encoding):
    text = f"# Réglé à la main.\n{path.read_text()}"
    path.write_text(text, encoding=encoding, newline="\r\n")
    update_baseline(path, [entry()])
    assert path.read_bytes() == text.encode()


def test_two_records_for_one_bench_are_ambiguous(path):
    text = path.read_text()
    edit(path, "\nend:", "\n" + text[text.index("  - target") : text.rindex("end:")] + "end:")
    with pytest.raises(ConfigError, match="a second record for qemu and bundled"):
        load_baseline(path)


def test_an_update_never_overwrites_another_kind_of_file(path):
    path.write_text("boards: []\n")
    with pytest.raises(ConfigError, match="not a baseline"):
        update_baseline(path, [entry()])
    assert path.read_text() == "boards: []\n"


def test_a_full_disk_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_text()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(ConfigError, match="No space left"):
        update_baseline(path, [entry(nodeid="another")])
    assert (path.read_text(), list(path.parent.iterdir())) == (before, [path])


def test_updates_at_the_same_time_lose_nothing(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: update_baseline(path, [entry(nodeid=f"t{n}")]), range(8)))
    assert len(load_baseline(path).tests) == 9


def test_it_may_be_larger_than_other_configuration_files(path):
    update_baseline(path, [entry(nodeid=f"t{n}") for n in range(900)])
    assert len(load_baseline(path).tests) == 901
