"""The manual's examples run, and its reference matches the code."""

import re
import shlex
from dataclasses import fields
from itertools import pairwise

import pytest

import pytest_executorch
from pytest_executorch import CheckFailed, Result
from pytest_executorch.cli.main import make_parser
from pytest_executorch.config.extensions import FLASHERS, extension_names
from pytest_executorch.config.firmware import Firmware
from pytest_executorch.config.inventory import Board, load_inventory
from pytest_executorch.config.settings import PytestSettings
from pytest_executorch.config.target import Fvp, Layout, Npu, Qemu, Target
from pytest_executorch.config.target_files import load_target, shipped_targets
from pytest_executorch.frontend.inputs.randomness import seeded
from pytest_executorch.frontend.options import CheckKeywords
from pytest_executorch.protocol.messages import Reply, Request
from pytest_executorch.versions import executorch_series
from tests.end_to_end.documents import PAGES, blocks
from tests.support import ROOT

OPTIONS = PytestSettings.options().values()
FAILURES = ROOT / "docs/how-to/failures.md"


def of_language(wanted):
    return [(page, text) for page in PAGES for language, text in blocks(page) if language == wanted]


def test_the_python_examples_pass(pytester, cache_dir):
    examples = [text for page, text in of_language("python") if page != FAILURES]
    pytester.makepyfile(**{f"test_example_{n}": text for n, text in enumerate(examples)})
    options = ("--target=corstone-300", f"--hil-cache={cache_dir}")
    outcomes = pytester.runpytest_subprocess(*options, timeout=600).parseoutcomes()
    tests = sum(text.count("def test_") for text in examples)
    assert sum(outcomes.get(name, 0) for name in ("passed", "xfailed")) == tests


def shape(text):
    """The words, without figures, which vary with the host's float rounding."""
    return [" ".join(re.sub(r"-?\d[\d.e-]*", "N", line).split()) for line in text.splitlines()]


@pytest.mark.skipif(executorch_series() != (1, 5), reason="the faults shown are those of 1.5")
@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
def test_the_failures_shown_are_the_real_ones(advising, tmp_path):
    stages, messages, namespace = [], [], {}
    for (language, code), (_, shown) in pairwise(blocks(FAILURES)):
        if language != "python":
            continue
        (tmp_path / "test_model.py").write_text(code)
        exec(compile(code, tmp_path / "test_model.py", "exec"), namespace)
        with seeded(0), pytest.raises(CheckFailed) as caught:
            namespace[re.search(r"def (test_\w+)", code)[1]](advising)
        assert shape(str(caught.value)) == shape(shown), caught.value
        stages.append(caught.value.stage)
        messages.append(shown)
    assert stages == ["quantize", "audit", "lower", "device"]
    assert any(message in (ROOT / "README.md").read_text() for message in messages)


def test_the_commands_shown_are_accepted(pytester):
    scripts = "\n".join(text for _, text in of_language("sh")).replace("\\\n", "")
    lines = [line.rstrip("& ") for line in scripts.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("et-hil ")]
    assert len(commands) > 5
    for _, *arguments in commands:
        assert make_parser().parse_args([word for word in arguments if word != "&"]).run
    flags = {flag for page in PAGES for flag in re.findall(r"--hil-[a-z-]+", page.read_text())}
    assert flags <= {option.flag for option in OPTIONS}


def test_the_target_files_and_inventories_shown_load(tmp_path):
    loaded = 0
    for _, text in of_language("yaml"):
        (tmp_path / "shown.yaml").write_text(text)
        for source in re.findall(r"[\w-]+\.c\b", text):
            (tmp_path / source).touch()
        for name, mode in re.findall(r"vela_ini: (\S+).*memory_mode: (\w+)", text, re.DOTALL):
            (tmp_path / name).write_text(f"[Memory_Mode.{mode}]")
        if re.search(r"^(extends|cpu):", text, re.MULTILINE):
            loaded += bool(load_target(tmp_path / "shown.yaml"))
        elif re.search(r"^boards:", text, re.MULTILINE):
            loaded += bool(load_inventory(tmp_path / "shown.yaml"))
    assert loaded >= 4


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference.md", [option.flag for option in OPTIONS]),
        (
            "reference.md",
            CheckKeywords.__annotations__,
        ),
        ("reference.md", [field.name for field in fields(Result)]),
        ("reference.md", pytest_executorch.__all__),
        (
            "reference/targets.md",
            [key for model in (Target, Layout, Npu, Qemu, Fvp) for key in model.model_fields],
        ),
        ("reference/inventories.md", [*Board.model_fields, *extension_names(FLASHERS)]),
        ("how-to/your-firmware.md", Firmware.model_fields),
        ("reference/protocol.md", [one.name for one in (*Request, *Reply)]),
        ("what-ran-where.md", shipped_targets()),
    ],
)
def test_the_reference_leaves_nothing_out(page, names):
    quoted = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))
    assert set(names) - set(re.findall(r"[\w-]+", quoted)) == set()


def test_the_reference_names_every_command():
    commands = re.findall(r"^    ([a-z-]+)\b", make_parser().format_help(), re.MULTILINE)
    text = (ROOT / "docs/reference.md").read_text()
    assert "profile" in commands
    assert [name for name in commands if f"`et-hil {name}" not in text] == []


def test_links_between_pages_lead_somewhere():
    links = [
        (page.parent / (path or page.name), anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert set(PAGES[1:]) <= {path.resolve() for path, _ in links}
    for path, anchor in links:
        assert path.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
