from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from pytest_executorch import Layer
from pytest_executorch.pte.lifetimes import Lifetime
from pytest_executorch.report import markdown
from pytest_executorch.report.gate import judge
from pytest_executorch.report.page import render_page
from pytest_executorch.report.stored.folder import bundle_name
from pytest_executorch.report.stored.schema import BaselineUse, FloatOperator, Mismatch, Recorded
from pytest_executorch.report.terminal import render_summary
from pytest_executorch.verify.accuracy.score import ChangedAnswer, Shard

from .samples import CONV, baseline, check, entry, report, score

MARKUP = "<script>alert(1)</script><img src=x>`a`|``b```\\|[c](d)*e*&amp;\"'@someone"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def as_github_shows(text):
    return MarkdownIt("commonmark").enable("table").render(text)


RENDERINGS = {
    "terminal": lambda one: "\n".join(render_summary(one)),
    "markdown": lambda one: Page(as_github_shows(markdown.render_markdown(one))).text,
    "html": lambda one: Page(render_page(one)).text,
}
every_rendering = pytest.mark.parametrize("render", RENDERINGS.values(), ids=RENDERINGS)


def eventful(text, copies=1):
    """A report with something in every section, and `text` wherever a user's words can be."""
    found = [FloatOperator(operator=text, origin=text, reason=text)]
    mismatch = Mismatch(output=text, sample=0, shape=[1, 4], off=1, error_map=[[0, 0, 1, 30]])
    worse = check(cost=999_999, cost_by_operator={text: 5}, float_ops=1, float_operators=found)
    worse.layers = [Layer(0, text, text, text, text, text, text, cost=1, live_bytes=1, error=1)]
    worse.layer_errors_on, worse.memory_plan = text, [Lifetime(text, "input", 0, 1, 0, 0)]
    worse.drift, worse.warnings = text, [text]
    wrong = check(outcome="failed", stage="device", mismatches=[mismatch], board=text)
    answers = (ChangedAnswer(0, 1, 1, 1, 2),)
    scored = score(metric=text, changed=1, changed_answers=answers, shard=Shard(0, 2, text))
    entries = []
    for number in range(copies):
        slower = entry(worse, nodeid=f"a{number}.py::t[{text}]", outcome="failed", stage="baseline")
        slower.gate = judge(slower, baseline(entry(nodeid=slower.nodeid)))
        new = entry(nodeid=f"b{number}.py::t[{text}]", launcher_description=text)
        new.recorded = {text: Recorded(value=1, better="lower", threshold="0")}
        new.checks = [check(name=text, score=scored)]
        new.gate = judge(new, baseline())
        failed = entry(wrong, nodeid=f"c{number}.py::t[{text}]", outcome="failed", stage="device")
        failed.message = f"{text}\n```\n{text}"
        entries += [slower, new, failed]
    use = BaselineUse(name=text, vanished=[text] * copies)
    about = {"boards_set_aside": {text: text}, "versions": {text: text}, "unused": [text]}
    return report(*entries, baseline=use, **about)


@every_rendering
def test_markup_in_a_test_id_stays_text(render):
    shown = render(eventful(MARKUP))
    assert f"a0.py::t[{MARKUP}]" in shown
    assert f"b0.py::t[{MARKUP}]" in shown


@pytest.mark.parametrize(
    "html",
    [render_page, lambda one: as_github_shows(markdown.render_markdown(one))],
    ids=["html", "markdown"],
)
def test_markup_adds_no_element_and_no_attribute(html):
    marked, plain = Page(html(eventful(MARKUP))), Page(html(eventful("plain")))
    assert (marked.tags, marked.attributes) == (plain.tags, plain.attributes)
    assert marked.text.count(MARKUP) == plain.text.count("plain")


@every_rendering
def test_control_characters_are_spelled_out(render):
    shown = render(eventful("\x1b[2J\u202e\udcff"))
    assert "\\x1b[2J\\u202e\\udcff" in shown
    assert not set(shown) & {"\x1b", "\u202e", "\udcff"}


def test_a_bundles_name_is_plain_and_tells_similar_ids_apart():
    ids = [f"a.py::t[../{MARKUP}]", "a.py::t[a|b]", "a.py::t[a/b]", "a.py::" + "é" * 999]
    names = {bundle_name(entry(nodeid=nodeid), number) for nodeid in ids for number in (1, 2)}
    assert len(names) == 8
    assert all(check(bundle=name).bundle.count("/") == 1 and len(name) < 100 for name in names)


@every_rendering
def test_it_says_what_gave_the_verdicts(render):
    on_host = check(outcome="failed", stage="device", cross_check="failed")
    shown = render(
        report(
            entry(check(cross_check="passed")),
            entry(on_host, nodeid="b", outcome="failed", stage="device"),
            entry(launcher="board", launcher_description="a virtual board"),
            boards_set_aside={"left": "the probe is gone"},
            complete=False,
        )
    )
    for words in (
        "corstone-300 (qemu, bundled)",
        "qemu: QEMU mps3-an547; no NPU",
        "not ExecuTorch's",
        "host cross-check: passed for 1 check, failed for 1 check",
        "board: a virtual board",
        "host cross-check: did not run for 1 check",
        "the probe is gone",
        "did not finish",
    ):
        assert words in shown


@every_rendering
def test_a_test_that_compared_nothing_does_not_look_checked(render):
    shown = render(report(entry(check(kind="run")), entry(nodeid="b", checks=[])))
    assert "1 ran nothing, 1 ran unchecked" in shown
    assert "1 passed" not in shown
    assert "2 passed" not in shown


@every_rendering
def test_drift_is_listed_with_its_check(render):
    shown = render(report(entry(check(), check(drift="The outputs drift up to 3 steps."))))
    assert "Beyond one step, with no operator at fault" in shown
    assert "test_kws[corstone-300] #2: The outputs drift up to 3 steps." in shown
    assert "Beyond one step" not in render(report(entry()))


@every_rendering
def test_an_empty_report_renders(render):
    assert "no tests" in render(report(baseline=BaselineUse(name="baseline.yaml")))


def test_the_terminal_stays_short_and_the_markdown_fits_a_comment():
    large = eventful("語`" * 300, copies=170)
    assert len(render_summary(large)) <= 75
    text = markdown.render_markdown(large)
    assert len(text.encode()) < 65_536
    assert all(heading in text for heading in ("Failures", "Vanished", "more in report.html"))


def test_the_page_is_self_contained_and_its_links_lead_somewhere():
    page = Page(render_page(eventful("plain")))
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links == {f"#{value}" for name, value in page.attributes if name == "id"}
    assert not {"script", "link", "img"} & set(page.tags)


def test_the_page_has_a_matrix_costs_and_an_error_map():
    targets = [entry(nodeid=f"a.py::t[x-{name}]", target=name) for name in ("host", "cortex-m4")]
    html = render_page(report(*targets))
    assert html.count("<code>a.py::t[x]</code>") == 1
    assert f"{CONV}290,00090.0%" in Page(html).text
    assert '<rect class="e4" x="3" y="0" width="1"' in render_page(eventful("plain"))
