import re

import numpy as np
import pytest
import torch

from pytest_executorch.api import Observer
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.stored.folder import write_report
from tests.measure.test_layers import convnet, with_little_ram
from tests.report.samples import entry, report


@pytest.fixture(scope="module")
def checked(corstone, tmp_path_factory):
    folder, recorded = tmp_path_factory.mktemp("profile"), entry(checks=[])
    model, inputs = convnet()
    result = corstone.observed_by(Observer(lambda one: add_check(recorded, one))).check(
        model, inputs
    )
    write_report(report(recorded, entry(nodeid="older")), folder / "report")
    (folder / "model.pte").write_bytes(result.program.pte)
    np.save(folder / "x.npy", inputs[0].numpy())
    torch.export.save(torch.export.export(model.eval(), inputs), folder / "model.pt2")
    return folder, result


@pytest.fixture
def result(checked, monkeypatch):
    monkeypatch.chdir(checked[0])
    return checked[1]


@pytest.mark.parametrize("file", ["report", "model.pt2"])
def test_a_report_and_a_model_give_the_results_own_table(et_hil, result, file):
    status, output = et_hil("profile", file)
    assert status == 0
    assert result.profile() in output
    assert re.search(r"quantized_conv2d +2 \(Conv2d\) +int8\[1, 8, 12, 12\] +~[\d,]+ +\d", output)


def test_a_program_runs_on_given_or_made_up_inputs(et_hil, result):
    status, output = et_hil("profile", "model.pte", "x.npy")
    assert status == 0
    assert all(f" {layer.cost:,} " in output for layer in result.layers)
    assert "Nothing was compared. A .pte holds no module names." in output
    assert "with made-up inputs" in et_hil("profile", "model.pte")[1]


def test_a_program_that_does_not_fit_still_shows_its_memory(et_hil, result, tmp_path):
    status, output = et_hil("profile", "model.pt2", "--target", with_little_ram(tmp_path))
    assert status == 2
    assert re.search(r"(?s)Not run on .*No cost was measured.*are alive.*does not fit", output)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("report", "--test=older"), "has no test with 'older' in its id that recorded layers"),
        (("report", "x.npy"), "a report is not run again"),
        (("model.pte", "--test=a"), "is not a report"),
        (("model.pt2", "--method=a"), "not for a .pt2"),
        (("absent.pte",), "cannot read absent.pte"),
        (("x.npy",), "not an ExecuTorch program"),
    ],
)
def test_mistakes(et_hil, result, arguments, cause):
    status, output = et_hil("profile", *arguments)
    assert (status, cause in output) == (2, True), output
