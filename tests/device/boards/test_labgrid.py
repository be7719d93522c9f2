import os
import re
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from pytest_executorch import BenchError, ConfigError
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.device.boards.flashers.labgrid import LabgridBootstrap
from pytest_executorch.device.boards.health import examine
from pytest_executorch.device.boards.labgrid import LabgridPool
from pytest_executorch.device.boards.lease import BoardQuery
from pytest_executorch.device.boards.records import StateFolder, set_aside
from pytest_executorch.device.boards.ssh_tunnel import ssh_tunnel
from tests.fakes.labgrid_lab import BIN, LOOPBACK, running_lab

from .rig import (
    HANG,
    NUCLEO,
    PATIENCE,
    forked,
    ordering,
    run_square,
    virtual_boards,
    wait_until,
    write_inventory,
    write_program,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    with virtual_boards(tmp_path_factory.mktemp("shelf")) as rack:
        yield rack


@pytest.fixture(scope="module")
def lab(shelf, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, LOOPBACK)
        with running_lab(tmp_path_factory.mktemp("lab"), shelf.boards[0]) as lab:
            yield lab


@pytest.fixture
def inventory(lab, shelf, tmp_path):
    def write(flasher=None, tags=None, **settings):
        access = {"coordinator": lab.coordinator, "client": str(BIN / "labgrid-client")}
        entry = {
            "name": "lab",
            "target": NUCLEO,
            "virtual": True,
            "port_wait": 2,
            "flasher": flasher or shelf.boards[0]["flasher"],
            "labgrid": {**access, "tags": tags or {"board": "f446"}},
        }
        return write_inventory(tmp_path / "lab.yaml", [entry], **settings)

    return write


def test_a_place_is_flashed_reused_power_cycled_and_released(
    lab, shelf, inventory, square, harness_on, use_stand_ins, monkeypatch
):
    use_stand_ins(shelf.boards[0]["flasher"]["server"])  # For the exporter's ssh and OpenOCD.
    monkeypatch.setenv("LG_ENV", "left over from other work.yaml")
    harness = harness_on(inventory("labgrid"))
    shelf.kill()

    first, second = (run_square(harness, square, seed) for seed in (1, 2))

    assert [(run.board, run.flashed) for run in (first, second)] == [
        ("shelf-1", True),
        ("shelf-1", False),
    ]
    assert lab.switchings == ["off", "on"]
    monkeypatch.delenv("LG_ENV")
    assert lab.is_free()


ENVIRONMENT = """
targets:
  main:
    resources:
      RemotePlace: {name: !template $LG_PLACE}
    drivers:
      OpenOCDDriver:
        board_config: mine.cfg
        load_commands: ["my_load {filename}"]
"""


def test_a_users_environment_file_does_the_flashing(inventory, use_stand_ins, tmp_path):
    use_stand_ins("unused")
    write_program(tmp_path / "bin/openocd", "import sys; print(*sys.argv, file=open('seen', 'w'))")
    (tmp_path / "environment.yaml").write_text(ENVIRONMENT)
    listed = load_inventory(inventory({"kind": "labgrid", "environment": "environment.yaml"}))
    query = BoardQuery(None, [], run_started=time.time())

    with LabgridPool(listed, listed.boards[0]).lease(query) as lease:
        lease.board.flasher.driver(lease).flash(listed.path)  # Any file will do.

    assert "--file board/mine.cfg --command my_load /" in (tmp_path / "seen").read_text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_the_place_is_released_when_the_run_is_ended(
    ending, lab, inventory, square, sabotaged, harness_on
):
    path = inventory()
    listed = load_inventory(path)

    def hang():
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            harness_on(path, sabotaged).run(square, ordering(HANG))

    with forked(hang) as run:
        wait_until(
            lambda: any(r.image for r in StateFolder(listed).records(listed.boards[0])), "it runs"
        )
        assert "shelf-1" in lab.client("who")
        os.killpg(run.pid, ending)
        run.join(PATIENCE)

    if ending == signal.SIGINT:
        assert run.exitcode == 0
        assert lab.is_free()
    else:
        wait_until(lab.is_free, "the place is free")


def test_an_isolated_exporter_is_reached_through_ssh(
    inventory, square, harness_on, use_stand_ins, monkeypatch, tmp_path
):
    use_stand_ins("unused")
    ask, shown = LabgridPool._ask, []

    def as_if_isolated(pool, *arguments):
        output = ask(pool, *arguments)
        shown.extend(re.findall(r"'proxy': '(.*?)'", output))
        return output.replace("'proxy_required': False", "'proxy_required': True")

    monkeypatch.setattr(LabgridPool, "_ask", as_if_isolated)
    run_square(harness_on(inventory()), square)
    assert (tmp_path / "bin/proxy").read_text() == shown[0]

    with pytest.raises(BenchError, match=r"through ssh down: .*No route to host"):
        ExitStack().enter_context(ssh_tunnel("down", f"{LOOPBACK}:1"))


def test_a_cmsis_dap_probe_needs_its_serial_number(lab, inventory):
    flasher = {"kind": "labgrid", "config": "interface/cmsis-dap.cfg"}
    listed = load_inventory(inventory(flasher))
    query = BoardQuery(None, [], run_started=time.time())
    lab.client("-p", "shelf-1", "set-tags", "probe=E6614103")
    try:
        with LabgridPool(listed, listed.boards[0]).lease(query) as lease:
            pass
    finally:
        lab.client("-p", "shelf-1", "set-tags", "probe=")

    assert "adapter serial E6614103" in str(LabgridBootstrap(lease)._openocd_on_exporter())
    untagged = replace(lease, board=lease.board.model_copy(update={"probe": None}))
    with pytest.raises(ConfigError, match="could flash another board"):
        LabgridBootstrap(untagged).flash(listed.path)


def test_the_wait_for_a_place_has_a_deadline(lab, inventory, square, harness_on):
    path = inventory(wait=0.5)
    lab.client("-p", "shelf-1", "acquire")
    try:
        (health,) = examine(load_inventory(path))
        assert (health.name, health.condition) == ("lab: shelf-1", "in use")
        with pytest.raises(BenchError, match=r"no labgrid place with board=f446 came free within"):
            run_square(harness_on(path), square)
    finally:
        lab.client("-p", "shelf-1", "release")  # Fails if the harness took it from its holder.
    assert lab.is_free()


def test_a_place_whose_exporter_is_down_is_set_aside(lab, inventory, square, harness_on):
    lab.add_place("orphan", "unplugged", "board=orphan")
    path, started = inventory(tags={"board": "orphan"}), time.time()

    with pytest.raises(BenchError, match=r"(?s)no usable.*orphan:.*no matching remote resource"):
        run_square(harness_on(path), square)

    assert list(set_aside(path, started)) == ["orphan"]
    assert lab.is_free()


def test_tags_that_match_nothing_fail_at_once(inventory, square, harness_on):
    with pytest.raises(BenchError, match="no labgrid place has the tags board=f446 room=b"):
        run_square(harness_on(inventory(tags={"board": "f446", "room": "b"})), square)


def test_no_coordinator_is_assumed(tmp_path, harness_on, monkeypatch):
    monkeypatch.delenv("LG_COORDINATOR", raising=False)
    entry = {
        "name": "lab",
        "target": NUCLEO,
        "flasher": "labgrid",
        "labgrid": {"tags": {"id": "1"}},
    }
    with pytest.raises(ConfigError, match="names no coordinator"):
        harness_on(write_inventory(tmp_path / "lab.yaml", [entry]))
