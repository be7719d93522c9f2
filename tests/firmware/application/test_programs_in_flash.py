"""A model that is larger than the example's RAM, in a build by plain Make."""

import pytest

from pytest_executorch import BuildError, Harness
from pytest_executorch.protocol.frames import Frame
from tests.device.boards.rig import large_model, virtual_boards
from tests.support import write_target

from .example import copy_example, run


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = copy_example(tmp_path_factory.mktemp("flash") / "my app")
    testing = folder / "testing.c"
    testing.write_text(testing.read_text().replace("384 * 1024", "96 * 1024"))
    return folder


@pytest.fixture
def check_in(app, cache_dir, tmp_path):
    """Each check is a run of its own."""

    def check(firmware, model, inputs):
        target = write_target(app, extends="mps3-an547", firmware=firmware)
        harness = Harness(
            target, boards=rack.inventory, cache_dir=cache_dir, cross_check=False, advice=False
        )
        return harness.check(model, inputs, adapt=True)

    target = write_target(app, extends="mps3-an547", firmware="build/app.elf")
    with virtual_boards(tmp_path, target) as rack:
        yield check


def test_a_build_gets_a_program_that_its_pools_cannot_hold(check_in):
    firmware = {"build": "make", "elf": "build/app.elf"}
    first, second = (check_in(firmware, *large_model()) for _ in range(2))

    assert first.metrics.pte_bytes > 300_000
    assert first.runner.program_in_flash
    assert (first.flashed, second.flashed) == (True, False)


def test_a_release_images_own_model_gets_the_verdict(check_in, app, corstone, et_hil, monkeypatch):
    program = corstone.compile(*large_model(), adapt=True)
    program.export(app / "model")
    program.save(app / "model.pte")
    assert et_hil("agent", "--out", app / "hil-agent", app / "model.pte")[0] == 0
    run("make", cwd=app)
    sent, encode = [], Frame.encode
    monkeypatch.setattr(Frame, "encode", lambda frame: sent.append(frame.payload) or encode(frame))

    for _ in range(2):
        result = check_in("build/app.elf", *large_model())
    assert not result.flashed
    assert sum(map(len, sent)) < 30_000  # Only inputs.
    with pytest.raises(BuildError, match=r"the image holds another model: .* of 3\d\d,\d+ bytes"):
        check_in("build/app.elf", *large_model(seed=1))
