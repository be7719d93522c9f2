"""Lends the places of a labgrid lab. labgrid is run as a program: it replaces pyserial."""

import ast
import json
import logging
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...config.inventory import Board, Inventory
from ...errors import BenchError, ConfigError
from ...progress import announce
from .lease import BoardQuery, Lease, find_program, output_of
from .records import StateFolder
from .ssh_tunnel import ssh_tunnel

logger = logging.getLogger("pytest_executorch.boards")

CLIENT_SECONDS = 60
_POWER_RESOURCE = re.compile(r"Power|PDUDaemon|SysfsGPIO")
# These would steer the client to another place, or to our own copy of pyserial.
_UNWANTED = ("LG_PLACE", "LG_TOKEN", "LG_ENV", "LG_STATE", "LG_INITIAL_STATE", "PYTHONPATH")
_INSTALL = (
    "Install labgrid in an environment of its own (pipx install labgrid), "
    "and set labgrid.client if it is not on PATH."
)


@dataclass(frozen=True)
class Place:
    name: str
    holder: str | None


@dataclass(frozen=True)
class _Resource:
    name: str
    kind: str
    settings: dict[str, Any]


class LabgridPool:
    def __init__(self, inventory: Inventory, board: Board) -> None:
        assert board.labgrid is not None
        self._inventory = inventory
        self._board = board
        self._lab = board.labgrid
        self._state = StateFolder(inventory)
        self._filters = [f"{key}={value}" for key, value in self._lab.tags.items()]
        coordinator = self._lab.coordinator or os.environ.get("LG_COORDINATOR")
        if not coordinator:
            raise ConfigError(
                f"{inventory.path}: the board '{board.name}' names no coordinator: "
                "set labgrid.coordinator or LG_COORDINATOR"
            )
        program = find_program([self._lab.client], inventory.path.parent, _INSTALL)
        self._client = (program, f"--coordinator={coordinator}")

    def places(self) -> list[Place]:
        """Those that have the tags."""
        listing = re.split(r"^Place '(.*)':$", self._ask("-v", "places"), flags=re.MULTILINE)
        found = []
        for name, details in zip(listing[1::2], listing[2::2], strict=True):
            fields = dict(re.findall(r"^  (\w+): (.*)$", details, re.MULTILINE))
            if {f"name={name}", *fields.get("tags", "").split(", ")} >= set(self._filters):
                holder = fields.get("acquired", "None")
                reserved = "a reservation" if "reservation" in fields else None
                found.append(Place(name, reserved if holder == "None" else holder))
        return found

    @contextmanager
    def lease(self, query: BoardQuery) -> Iterator[Lease | None]:
        while filters := self._choose(query):
            with self._acquired(filters) as (place, refusal), ExitStack() as tunnel:
                if refusal is None:
                    try:
                        lease = self._lease_for(place, tunnel)
                    except BenchError as error:
                        refusal = str(error)
                    else:
                        yield lease
                        return
                query.failures[place] = refusal
                record = self._state.place_record(self._lab, place)
                record.update(name=place, reason=refusal, set_aside_at=time.time())
        yield None

    def _choose(self, query: BoardQuery) -> list[str] | None:
        """The filters to reserve by. labgrid cannot prefer or leave out a place, except by name."""
        try:
            places = self.places()
            if not places:
                raise BenchError(f"no labgrid place has the tags {' '.join(self._filters)}")
        except BenchError as error:
            query.failures[self._board.name] = str(error)
            return None
        records = {p.name: self._state.place_record(self._lab, p.name).read() for p in places}
        usable = query.shortlist(records)
        if not usable:
            return None
        free = [name for name in usable if Place(name, None) in places]
        is_ready = bool(free) and query.is_served_by(records[free[0]].image)
        if is_ready or len(usable) < len(places):
            return [*self._filters, f"name={(free or usable)[0]}"]
        return self._filters

    @contextmanager
    def _acquired(self, filters: list[str]) -> Iterator[tuple[str, str | None]]:
        """Gives the allocated place, and why it could not be acquired if it could not.

        An acquired place never lapses, so a process that outlives this one takes and releases it.
        """
        wait = self._inventory.wait
        order = json.dumps({"client": self._command(), "filters": filters, "wait": wait})
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.labgrid_keeper", order],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[3])},
            start_new_session=True,
            bufsize=0,
        )
        assert keeper.stdout is not None
        try:
            with announce(f"waiting for a labgrid place with {' '.join(filters)}"):
                is_ready = select.select([keeper.stdout], [], [], wait + 3 * CLIENT_SECONDS)[0]
            line = keeper.stdout.readline().decode(errors="replace") if is_ready else ""
            answer = json.loads(line) if line.startswith("{") else {}
            if "place" not in answer:
                raise BenchError(answer.get("error", f"could not reserve a labgrid place: {line}"))
            yield answer["place"], answer.get("error")
        finally:
            try:
                complaint = keeper.communicate(timeout=4 * CLIENT_SECONDS)[0]
            except subprocess.TimeoutExpired:
                keeper.kill()
                complaint = keeper.communicate()[0] + b"it did not finish"
            if keeper.returncode != 0:
                logger.error(
                    "a labgrid place may still be held (see `labgrid-client who`): %s",
                    complaint.decode(errors="replace").strip(),
                )

    def _lease_for(self, place: str, tunnel: ExitStack) -> Lease:
        # Read after each acquisition, since the exporter picks a new TCP port every time.
        shown = self._ask(f"--place={place}", "show")
        resources = _resources(shown)
        ports = [
            resource.settings
            for resource in resources
            if resource.kind == "NetworkSerialPort" and self._lab.serial in (None, resource.name)
        ]
        if len(ports) != 1:
            raise ConfigError(
                f"the labgrid place {place} has {len(ports)} serial ports that could be the "
                "runner's: export one, and name it with labgrid.serial if there are several"
            )
        host, number = ports[0]["host"], ports[0]["port"]
        address = f"[{host}]:{number}" if ":" in host else f"{host}:{number}"
        extra = ports[0].get("extra", {})
        proxy = extra.get("proxy") if extra.get("proxy_required") else os.environ.get("LG_PROXY")
        if proxy:
            address = tunnel.enter_context(ssh_tunnel(proxy, address))
        is_raw = ports[0].get("protocol") == "raw"
        # ser2net does not acknowledge modem lines that its port lacks.
        url = f"socket://{address}" if is_raw else f"rfc2217://{address}?ign_set_control"

        client = self._command(place)
        power_cycle = self._board.power_cycle
        if not power_cycle and any(_POWER_RESOURCE.search(one.kind) for one in resources):
            power_cycle = (*client, "power", "cycle")
        tag = re.search(r"^  tags: (?:.*, )?probe=([^\s,]+)", shown, re.MULTILINE)
        changes = {"name": place, "port": url, "power_cycle": power_cycle, "probe": tag and tag[1]}
        record = self._state.place_record(self._lab, place)
        record.note_holder(place)
        target, folder = self._inventory.targets[self._board.name], self._inventory.path.parent
        return Lease(self._board.model_copy(update=changes), target, record, folder, host, client)

    def _command(self, place: str | None = None) -> tuple[str, ...]:
        # The place goes in the environment, where a user's environment file can read it too.
        unset = (word for name in _UNWANTED for word in ("-u", name))
        return ("env", *unset, *([f"LG_PLACE={place}"] if place else []), *self._client)

    def _ask(self, *arguments: str) -> str:
        what = f"labgrid-client {self._client[-1]} {arguments[-1]}"
        return output_of(what, [*self._command(), *arguments], CLIENT_SECONDS)


def _resources(shown: str) -> list[_Resource]:
    """From `labgrid-client show`, since `env` leaves out how an exporter is reached."""
    found = re.findall(r"^Acquired resource '(.*)' \(.*\):\n((?:  .*\n?)+)", shown, re.MULTILINE)
    try:
        described = [(name, ast.literal_eval(text.strip())) for name, text in found]
        return [_Resource(name, one["cls"], one["params"]) for name, one in described]
    except (ValueError, SyntaxError, LookupError, TypeError):
        raise BenchError(f"cannot understand `labgrid-client show`:\n{shown}") from None
