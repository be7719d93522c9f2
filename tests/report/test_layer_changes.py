"""A regression names its layers, and another compiler leaves the program's own figures gated."""

from dataclasses import replace

import pytest
from torch import nn

from models.networks import ds_cnn
from pytest_executorch import Layer
from pytest_executorch.api import Observer
from pytest_executorch.report.checks import add_check
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.baseline_file import load_baseline, update_baseline
from pytest_executorch.report.stored.schema import BaselineUse
from pytest_executorch.report.terminal import render_gate_failure

from .samples import CONV, baseline, check, entry, report
from .test_rendering import RENDERINGS


def network(*sizes, modules=None, **changes):
    layers = [
        Layer(at, CONV, module=module, cost=size * 1000, live_bytes=size * 10, weight_bytes=size)
        for at, (size, module) in enumerate(zip(sizes, modules or "012345", strict=False))
    ]
    return entry(check(layers=layers, cost=sum(sizes) * 1000), **changes)


def named(now, before):
    (change,) = judge(now, baseline(before)).changes
    return change.operators


def test_widening_one_convolution_of_ds_cnn_fails_with_its_name(corstone, tmp_path):
    def recorded(model):
        made = entry(checks=[])
        corstone.observed_by(Observer(lambda verdict: add_check(made, verdict))).check(
            model, inputs
        )
        return made

    model, inputs = ds_cnn()
    update_baseline(tmp_path / "baseline.yaml", [recorded(model)])
    narrow, wide = model[4][0], nn.Conv2d(64, 64, 5, padding=2, groups=64, bias=False)
    wide.weight.data = nn.functional.pad(narrow.weight.data, (1, 1, 1, 1))
    model[4][0] = wide
    now = recorded(model)
    now.gate = judge(now, load_baseline(tmp_path / "baseline.yaml"))

    changes = {change.metric: change.operators for change in now.gate.changes}
    assert now.gate.status == "regressed"
    name = "module '4.0' (quantized_depthwise_conv2d)"
    assert changes["pte_bytes"][0] == f"{name}: 1,344 -> 2,368 bytes of weights (+1,024)"
    assert [line.partition(":")[0] for line in changes["pte_bytes"][1:]] == ["unread constants"]
    assert [line.partition(":")[0] for line in changes["cost"]] == [name]
    assert name in render_gate_failure(now, now.gate)
    for render in RENDERINGS.values():
        shown = render(report(now, baseline=BaselineUse(name="baseline.yaml")))
        assert changes["on_chip_instructions"][0].startswith(name)
        assert changes["on_chip_instructions"][0] in shown


def test_a_layer_that_was_only_renumbered_is_not_named():
    assert named(network(10, 50, 20, 30), network(10, 20, 30)) == [
        "module '1' (quantized_conv2d), new: 0 -> 50,000 (+50,000)"
    ]
    assert named(network(20, 30), network(10, 20, 30)) == [
        "0 quantized_conv2d, gone: 10,000 -> 0 (-10,000)"
    ]


def test_layers_with_no_module_go_by_their_order():
    assert named(network(5, 9, modules=[None] * 2), network(5, 6, modules=[None] * 2)) == [
        "instruction 1 (quantized_conv2d): 6,000 -> 9,000 (+3,000)"
    ]


def test_a_baseline_without_layers_or_unread_bytes_still_gates():
    now = network(200)
    now.checks[0].metrics = replace(now.checks[0].metrics, unread_bytes=9, cost_by_operator={})
    assert named(now, entry())[0].startswith(f"{CONV}: 90,000 -> 0")


@pytest.mark.parametrize("module", ["Block.Conv", "a: {b} #c", "null", "é\n", "x" * 300])
def test_a_layer_is_one_line_of_a_baseline_and_reads_back(module, tmp_path):
    path, recorded = tmp_path / "baseline.yaml", network(1, 2, modules=["stem", module])
    update_baseline(path, [recorded])
    assert load_baseline(path) == baseline(recorded)
    line = "        stem quantized_conv2d: {cost: 1000, live_bytes: 10, weight_bytes: 1}"
    assert line in path.read_text().splitlines()


def test_another_compiler_is_held_to_the_figures_that_it_does_not_decide():
    larger = {"cost": 999_999, "flash_bytes": 99_999, "ram_bytes": 99_999, "stack_bytes": 9999}
    gate = judge(entry(check(**larger), toolchain="gcc 14"), baseline())
    assert (gate.status, set(gate.not_compared)) == ("held", set(larger))
    assert "and is now gcc 14" in gate.notes[0]
    for metric in ("error_steps", "float_ops", "pte_bytes", "planned_bytes", "peak_bytes"):
        worse = entry(check(**{metric: 999_999}), toolchain="gcc 14")
        assert judge(worse, baseline()).status == "regressed"


def test_a_strict_run_fails_only_if_another_compiler_leaves_figures_ungated():
    assert judge(entry(toolchain="gcc 14"), baseline(), is_strict=True).fails
    bare = check(cost=None, flash_bytes=None, ram_bytes=None, stack_bytes=None)
    assert not judge(entry(bare, toolchain="gcc 14"), baseline(entry(bare)), is_strict=True).fails
