import os
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from pytest_executorch import Harness
from tests.fakes import probe_tools
from tests.support import FAKES

from .rig import NUCLEO, Square, SquarePlus, numbers, virtual_boards, write_program


@pytest.fixture(scope="session")
def compile_portable(cache_dir):
    harness = Harness(NUCLEO, launcher="qemu", cache_dir=cache_dir)
    return lambda model, *inputs: harness.compile(model, inputs, flow="portable")


@pytest.fixture(scope="session")
def square(compile_portable):
    return compile_portable(Square(), numbers())


@pytest.fixture(scope="session")
def square_plus(compile_portable):
    return compile_portable(SquarePlus(), numbers())


@pytest.fixture(scope="session")
def sabotaged(tmp_path_factory):
    """The Nucleo, with a multiplication kernel that misbehaves on request."""
    path = tmp_path_factory.mktemp("target") / f"{NUCLEO}.yaml"
    wrapped = ("op_aten__mul_out", "counter_select", "counter_stop")
    changes = {
        "extends": NUCLEO,
        "sources": str(FAKES / "saboteur.c"),
        "ldflags": [f"-Wl,--wrap=hil_{name}" for name in wrapped],
    }
    path.write_text(yaml.safe_dump(changes))
    return path


@pytest.fixture
def start_boards(tmp_path):
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(virtual_boards(tmp_path, *args, **kwargs))


@pytest.fixture
def rack(start_boards):
    """One blank virtual Nucleo."""
    return start_boards()


@pytest.fixture
def harness_on(cache_dir):
    def make(inventory, target=NUCLEO, **settings):
        return Harness(target, boards=inventory, cache_dir=cache_dir, cross_check=False, **settings)

    return make


@pytest.fixture
def use_stand_ins(tmp_path, monkeypatch):
    """Puts the stand-ins first on PATH. They flash the board whose GDB server is given."""

    def install(server):
        for name in probe_tools.PROGRAMS:
            write_program(tmp_path / "bin" / name, Path(probe_tools.__file__).read_text())
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        monkeypatch.setenv("STAND_IN_BOARD", str(server))

    return install
