"""--hil-shrink, as a user's project meets it."""

import pytest

SUITE = """
        def negate_relu(graph):
            for node in graph.graph.find_nodes(op="call_function", target=aten.relu.default):
                node.target = aten.neg.default

        aten = torch.ops.aten

        def broken(hil):
            model, x = nn.Sequential(nn.Tanh(), nn.ReLU()), torch.linspace(-1, 1, 2)
            samples = iter([(x,)])
            hil.check(model, (x,), flow="portable", before_quantize=negate_relu, samples=samples)

        @pytest.mark.parametrize("label", ["../a b"])
        def test_fails(hil, label):
            broken(hil)

        @pytest.mark.hil_xfail("quantize")
        def test_expected(hil):
            broken(hil)

        def test_caught(hil):
            with pytest.raises(AssertionError):
                broken(hil)
            assert False

        def test_evaluated(hil):
            data = ((torch.tensor([value, 1.0]), 1) for value in (0.0, 0.5))
            hil.evaluate(
                nn.Sequential(nn.Tanh(), nn.ReLU()),
                data,
                calibration=data,
                flow="portable",
                before_quantize=negate_relu,
            )

        def test_too_few(hil):
            check(hil, ops={"aten::relu": 2})
"""


def test_each_unexpected_failure_leaves_its_reproducer(project):
    folder = project.pytester.path / "out/reproducers"
    folder.mkdir(parents=True)
    for name in ("repro_test_gone_0123456789ab.py", "mine.py"):
        (folder / name).touch()
    project.write(SUITE)
    result = project.run("--hil-shrink", "--hil-shrink-budget=600")
    result.assert_outcomes(failed=4, xfailed=1)
    mine, evaluated, written = sorted(folder.iterdir())
    assert (mine.name, "test_fails" in written.name) == ("mine.py", True)
    assert "aten.relu.default" in written.read_text()
    note = f"Shrunk to 1 operator (aten::relu): {written}"
    assert note in result.outlines
    assert note in project.entries["test_fails"]["message"]
    assert len(project.entries["test_fails"]["checks"]) == 1
    assert f"(aten::relu): {evaluated}" in project.entries["test_evaluated"]["message"]
    assert "hrunk" not in project.entries["test_caught"]["message"]
    assert "Not shrunk: the program has fewer" in project.entries["test_too_few"]["message"]


@pytest.mark.parametrize(
    ("option", "words"),
    [("--hil-report=", "add --hil-report=DIR"), ("--hil-shrink-budget=-1", "must be positive")],
)
def test_options_that_cannot_work_are_refused(project, option, words):
    result = project.run("--hil-shrink", option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()
