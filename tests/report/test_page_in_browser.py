"""report.html as Chromium lays it out."""

import pytest

from pytest_executorch import CheckFailed, Harness
from pytest_executorch.api import Observer
from pytest_executorch.cli.main import main
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.folder import write_report
from pytest_executorch.report.stored.schema import BaselineUse
from tests.measure.test_layers import convnet, with_one_wrong_code

from .browser import chromium
from .samples import baseline, check, entry, report
from .test_history import STEP_AT, nightly_reports, write
from .test_rendering import MARKUP

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page(cache_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    wrong = entry(checks=[], outcome="failed", stage="device")
    harness = Harness(with_one_wrong_code(folder), cache_dir=cache_dir)
    with harness, pytest.raises(CheckFailed) as caught:
        harness.observed_by(Observer(lambda verdict: add_check(wrong, verdict))).check(*convnet())
    wrong.message = str(caught.value)
    deeper = entry(check(stack_bytes=9000), nodeid=f"a.py::t[{MARKUP * 3}]")
    deeper.gate = judge(deeper, baseline(entry(nodeid=deeper.nodeid)))
    write_report(report(wrong, deeper, baseline=BaselineUse(name="baseline.yaml")), folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def tab():
    with chromium() as opened:
        yield opened


def each(tab, selector, expression="one.innerText"):
    return tab.value(f"[...document.querySelectorAll({selector!r})].map(one => {expression})")


@pytest.mark.parametrize("width", [1280, 360])
def test_it_loads_nothing_fits_the_window_and_draws_its_pictures(tab, page, width):
    tab.open(page, width)
    assert [one["request"]["url"] for one in tab.seen("Network.requestWillBeSent")] == [
        page.as_uri()
    ]
    assert tab.seen("Log.entryAdded") == []
    assert tab.value("document.documentElement.scrollWidth") == width

    (plan,) = each(tab, ".plan svg", "one.getBoundingClientRect().toJSON()")
    assert plan["width"] > width * 0.8
    shapes = each(tab, ".plan path", "one.getBoundingClientRect().toJSON()")
    assert len(shapes) >= 4
    for shape in shapes:
        assert plan["top"] - 1 <= shape["top"] < shape["bottom"] <= plan["bottom"] + 1
        assert plan["left"] - 1 <= shape["left"] < shape["right"] <= plan["right"] + 1
    assert any("100%" in bar for bar in each(tab, ".cost", "getComputedStyle(one).backgroundImage"))


def test_it_shows_the_wrong_layer_and_the_wrong_channel(tab, page):
    tab.open(page, 1280)
    (blamed,) = each(tab, ".blamed")
    assert "2 (Conv2d)" in blamed
    assert blamed.endswith("steps")
    tops = each(tab, ".channels span", "one.getBoundingClientRect().top")
    (wrong,) = each(tab, ".map :is(.e2, .e3, .e4)", "one.getBoundingClientRect().top")
    assert each(tab, ".channels span") == list("01234567")
    assert tops[5] <= wrong < tops[6]

    text = tab.value("document.body.innerText")
    assert "regressed" in text
    assert "as before" not in text


@pytest.mark.parametrize("width", [1280, 360])
def test_a_historys_page_draws_the_step_at_its_run(tab, tmp_path, width):
    reports = [*nightly_reports()]
    for one in reports:
        one.tests[0].nodeid += MARKUP
    page = tmp_path / "history.html"
    assert main(["history", *map(str, write(tmp_path, reports)), f"--out={page}"]) == 0
    tab.open(page, width)
    assert len(tab.seen("Network.requestWillBeSent")) == 1
    assert tab.seen("Log.entryAdded") == []
    assert tab.value("document.documentElement.scrollWidth") == width

    (step,) = each(tab, ".step")
    assert step.startswith("worse cost")
    assert "<script>" in step
    box = "one.getBoundingClientRect().toJSON()"
    (plot,), (mark,) = each(tab, "svg[aria-label=cost]", box), each(tab, ".plot line", box)
    assert (mark["left"] - plot["left"]) / plot["width"] == pytest.approx(STEP_AT / 19, abs=0.02)
