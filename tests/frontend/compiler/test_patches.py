"""The cache's key follows what a test patches, and nothing that the compiler does by itself."""

import sys
import types
from unittest.mock import Mock

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed
from pytest_executorch.frontend.compiler.patches import Patches
from pytest_executorch.frontend.graph.fingerprint import Unknowable

NAME = "executorch.made_up"
SOURCE = """
LIMIT = 4
def lower(): pass
def skip(): pass
class Manager:
    passes = [lower, skip]
    def transform(self): pass
"""


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr("pytest_executorch.frontend.compiler.patches._WATCHED", NAME)

    def load():
        monkeypatch.setitem(sys.modules, NAME, module := types.ModuleType(NAME))
        exec(SOURCE, vars(module))
        return module

    return load


CHANGES = {
    "a constant": lambda module, patch: patch.setattr(module, "LIMIT", 5),
    "one of its own functions": lambda module, patch: patch.setattr(module, "lower", module.skip),
    "a list in place": lambda module, _: module.Manager.passes.reverse(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_gives_another_key(load, monkeypatch, change):
    patches = Patches()
    with patches.held():
        module = load()
    before = patches.key()
    CHANGES[change](module, monkeypatch)
    assert patches.key() != before
    made_before_the_first_look = Patches().key()
    load()
    assert Patches().key() != made_before_the_first_look


@pytest.mark.parametrize("stand_in", [lambda self: None, Mock(), staticmethod(lambda: None)])
@pytest.mark.parametrize("is_early", [False, True])
def test_the_users_code_gives_no_key_for_as_long_as_it_stays(load, stand_in, is_early):
    patches, module = Patches(), load()
    if not is_early:
        patches.key()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module.Manager, "transform", stand_in)
        for _ in range(2):
            with patches.held(), pytest.raises(Unknowable):
                patches.key()
    assert patches.key()


def test_what_the_compiler_imports_and_changes_leaves_the_key(load):
    patches = Patches()
    before = patches.key()
    with patches.held():
        module = load()
    with patches.held():
        module.LIMIT += 1
    assert patches.key() == before


def test_a_patched_pass_is_neither_served_nor_stored(corstone):
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager

    def halving(self, transform=CortexMPassManager.transform):
        for tensor in self.exported_program.state_dict.values():
            tensor.data //= 2
        return transform(self)

    model, inputs = nn.Linear(8, 8), (torch.randn(4, 8),)
    right = corstone.check(model, inputs).program.pte
    with pytest.MonkeyPatch.context() as patch, pytest.raises(CheckFailed):  # noqa: PT012
        patch.setattr(CortexMPassManager, "transform", halving)
        corstone.check(model, inputs)
    assert corstone.compile(model, inputs).pte == right
