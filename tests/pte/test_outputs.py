"""A ready program's outputs, beside those of ExecuTorch's own Python runtime."""

import pytest
import torch
from torch.export.experimental import _export_forward_backward
from torch.utils._pytree import tree_leaves

from pytest_executorch.cli.main import main
from tests.support import Function, randn

INPUTS = (randn(1, 3), randn(1, 2))
CONSTANTS = {"name": "héllo", "mixed": [1, 2.5, True, "x", torch.ones(2)], "nothing": []}


class Trained(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)

    def forward(self, x, wanted):
        got = self.layer(x)
        return ((got - wanted) * (got - wanted)).sum(), got.detach(), got.detach().argmax(1)


def serialized(exported, **options):
    from executorch.exir import to_edge

    return to_edge(exported, **options).to_executorch().buffer


def by_executorch(pte, method, inputs):
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)
    return program.load_method(method).execute([value.clone() for value in inputs])


@pytest.fixture(scope="module")
def joint_graph():
    return _export_forward_backward(torch.export.export(Trained(), INPUTS, strict=True))


@pytest.fixture(scope="module")
def training_pte(joint_graph):
    return serialized(joint_graph, constant_methods=CONSTANTS)


@pytest.mark.parametrize("harness", ["corstone", "host"])
@pytest.mark.slow
def test_a_training_method_gives_its_gradients_and_parameters(harness, training_pte, request):
    outputs = request.getfixturevalue(harness).run(training_pte, INPUTS).outputs
    assert len(outputs) == 7
    torch.testing.assert_close(outputs, by_executorch(training_pte, "forward", INPUTS))


def test_so_does_one_that_the_harness_compiled(corstone, joint_graph):
    program = corstone.compile(joint_graph, INPUTS, flow="portable")
    expected = by_executorch(program.pte, "forward", INPUTS)
    torch.testing.assert_close(corstone.run(program, INPUTS).outputs, expected)


@pytest.mark.parametrize("method", ["__et_training_fqn_forward", *CONSTANTS])
def test_constant_methods_give_their_text(corstone, training_pte, method):
    outputs = corstone.run(training_pte, method=method).outputs
    assert repr(tree_leaves(outputs)) == repr(by_executorch(training_pte, method, ()))


def test_the_command_prints_text(training_pte, tmp_path, cache_dir, capsys):
    (path := tmp_path / "training.pte").write_bytes(training_pte)
    assert main(["run", str(path), "--method=mixed", f"--hil-cache={cache_dir}"]) == 0
    assert "output 3: x\n" in capsys.readouterr().out


def test_only_inputs_that_are_changed_in_place_are_left_out(corstone):
    inputs = (randn(3), randn(3, seed=1))
    model = Function(lambda x, y: {"sum": x + y.add_(1)})
    pte = serialized(torch.export.export(model, tuple(value.clone() for value in inputs)))
    _, total = by_executorch(pte, "forward", inputs)
    torch.testing.assert_close(corstone.run(pte, inputs).outputs, {"sum": total})
