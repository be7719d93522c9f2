"""From a failing model to a file that shows its fault."""

import ast
import logging
import runpy
from dataclasses import replace

import pytest
import torch
from torch import nn

from models.building import Formula
from models.buried import BURIED
from models.known_faults import CASES
from pytest_executorch import CheckFailed, ConfigError, Harness, PortableFlow
from pytest_executorch.api import Observer
from pytest_executorch.errors import causes_of
from pytest_executorch.versions import executorch_series
from tests.fakes.kernels import RELU, sabotaged
from tests.support import randn

only_on_1_5 = pytest.mark.skipif(executorch_series() != (1, 5), reason="changed in executorch 1.6")
NO_TIME = 1e-9  # The file then holds the whole model, which takes no search.
X = randn(4, 16)


@pytest.fixture
def run(tmp_path, capsys):
    """Runs a reproducer's file. Gives its exit status and all that it says."""

    def run(small):
        nodes = list(ast.walk(ast.parse(small.source)))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [one.name for n in nodes if isinstance(n, ast.Import) for one in n.names]
        assert {name.partition(".")[0] for name in modules} <= {"torch", "torchao", "executorch"}
        status, said = 0, ""
        try:
            runpy.run_path(str(small.save(tmp_path / "small.py")[0]))
        except SystemExit as ending:
            status, said = (ending.code, "") if isinstance(ending.code, int) else (1, ending.code)
        except Exception as error:
            status, said = 1, str(causes_of(error)[-1])
        return status, capsys.readouterr().out + said

    return run


@only_on_1_5
def test_a_buried_cat(corstone, run, caplog):
    caplog.set_level(logging.INFO, "pytest_executorch.progress")
    verdicts = []
    small = corstone.observed_by(Observer(verdicts.append)).shrink(
        *BURIED["nhwc_cat"][0](), budget=600
    )
    assert (small.stage, small.operators) == ("device", ["aten::cat"])
    assert (small.is_finished, small.has_captured_values, verdicts) == (True, False, [])
    assert small.trials < 8
    assert "shrinking: 1 operator on 16 numbers still fail" in caplog.messages
    status, said = run(small)
    assert status == 1
    assert "12 of 16 elements differ" in said


def test_a_fault_that_needs_its_neighbour(corstone, run):
    small = corstone.shrink(*CASES["sigmoid_relu_conv1d"](), budget=600)
    assert (small.stage, small.bundle) == ("lower", None)
    assert small.operators[:2] == ["aten::sigmoid", "aten::relu"]
    status, said = run(small)
    assert status == 1
    assert "elements differ" in said


def test_a_fault_that_only_a_device_and_only_one_value_shows(cache_dir, tmp_path, run):
    body = "real(call); float *y = result->data; if (y[0] == 7.0f) y[0] = 0;"
    harness = Harness(sabotaged(tmp_path, RELU, body), cache_dir=cache_dir)
    model = Formula(lambda x: x.neg().relu().abs())
    small = harness.shrink(model, (torch.linspace(-7, 1, 64),), flow="portable", budget=600)
    assert (small.operators, small.has_captured_values) == (["aten::relu"], True)
    assert "# It holds inputs captured from your data" in small.source
    assert ".reshape([2])" in small.source
    status, said = run(small)
    assert status == 2
    assert "Only a device can show this fault" in said
    assert (tmp_path / "small.pte").read_bytes()[4:6] == b"ET"
    with pytest.raises(CheckFailed, match=r"instruction 0 of 1, aten::relu\.out"):
        harness.replay(tmp_path / "small.zip")


def linear():
    return nn.Linear(16, 8), (X,)


@pytest.mark.parametrize(
    ("build", "options", "stage", "words"),
    [
        (CASES["tanh_conv1d"], {"explicit_layout": True}, "compile", "must move an int8 tensor"),
        (linear, {"calibration": [(X / 50,)]}, "quantize", "has an SQNR of"),
        (CASES["tanh_clamp_conv2d"], {}, "audit", "quantized_conv2d works on a float tensor"),
        (CASES["conv_hardtanh_cat"], {"flow": "ethos-u"}, "lower", "elements differ"),
        (CASES["stateful_accumulator"], {"flow": "portable"}, "device", "elements differ"),
    ],
)
def test_with_no_time_the_whole_model_shows_its_fault(corstone, run, build, options, stage, words):
    small = corstone.shrink(*build(), budget=NO_TIME, **options)
    assert (small.stage, small.is_finished, small.trials) == (stage, False, 0)
    assert "whole model, not checked in this form, since the time budget" in small.notes[0]
    assert "It holds weights of your model" in small.source
    status, said = run(small)
    assert status == 1
    assert words in said


def test_a_file_whose_fault_is_gone_says_so(corstone, run):
    small = corstone.shrink(*linear(), budget=NO_TIME, calibration=iter([(X / 50,)]))
    mended = small.source.replace("run(prepared, CALIBRATION)", "run(prepared, CALLS)")
    assert run(replace(small, source=mended)) == (0, "Quantization keeps the outputs.\n")


def test_what_no_file_can_hold_is_named(corstone, run):
    class Mine(PortableFlow):
        def lower(self, exported, target, options):
            if any("sin" in str(node.target) for node in exported.graph.nodes):
                raise ValueError("no sine\nraise SystemExit(9)\r\x0c")
            raise ValueError("nor any other")

    small = corstone.shrink(Formula(lambda x: x.exp().sin().cos()), (X,), flow=Mine(), budget=600)
    assert small.operators == ["aten::sin"]
    status, said = run(small)
    assert status == 2
    assert "your own flow, Mine" in said


def test_what_cannot_be_shrunk_is_refused(corstone, relu_program):
    program, inputs = relu_program
    relu, portable = nn.ReLU(), {"flow": "portable"}
    for model, options, words in [
        (relu, portable, "no failure to shrink: the model passes on corstone-300"),
        (relu, {"budget": 0}, "budget must be a positive number of seconds, not 0"),
        (relu, {"flwo": "portable"}, "Did you mean 'flow'"),
        (relu, {**portable, "ops": {"aten::relu": 2}}, "fewer calls than ops asks for"),
        (program, {}, "a ready program has no graph to cut"),
        (Formula(lambda x: x if x.sum() > 0 else -x), {}, "torch.export gives no graph"),
    ]:
        with pytest.raises(ConfigError, match=words):
            corstone.shrink(model, inputs, **options)
