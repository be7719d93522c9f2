"""The board inventory: which boards there are, and how each is reached."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ..errors import ConfigError, suggestion
from .document import Document, Key, read_document
from .extensions import FLASHERS, extension_names, load_extension
from .schema import Folded, Integer, Invalid, Name, Section, Size, validate
from .sizes import parse_seconds
from .target import Flashers, Target
from .target_files import load_target
from .uf2_families import Uf2Family
from .words import Arguments, separated_by, split_files

# Not ${NAME}, which belongs to a shell that the user may have put in a command.
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_BOARD_PLACEHOLDERS = ("name", "probe", "port", "place", "host")
_URL_SCHEMES = ("rfc2217", "socket")


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("expected one line of text")
    return text.strip()


def _address(server: str) -> str:
    # GDB would take a leading | as a command to run.
    if not re.fullmatch(r"/.+|[\w.:\[\]{}-]+:\d+", server):
        raise Invalid("'server' is HOST:PORT, or the full path of a socket or port")
    return server


def _placeholders(*known: str) -> AfterValidator:
    def check(command: tuple[str, ...]) -> tuple[str, ...]:
        for name in PLACEHOLDER.findall(" ".join(command)):
            if name not in known:
                raise Invalid(f"unknown placeholder {{{name}}}. {suggestion(name, known)}")
        return command

    return AfterValidator(check)


Line = Annotated[str, AfterValidator(_one_line)]
Server = Annotated[Line, AfterValidator(_address)]
Lines = Annotated[tuple[Line, ...], separated_by(r"\n")]
Command = Annotated[Arguments, _placeholders(*_BOARD_PLACEHOLDERS)]
FlashCommand = Annotated[Arguments, _placeholders("elf", "bin", *_BOARD_PLACEHOLDERS)]
Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(gt=0, lt=1e6)]


class FlasherSettings(Section):
    kind: Name
    timeout: Seconds = 180
    executable: Line | None = None
    arguments: Arguments = ()
    chip: Line | None = None
    pack: Line | None = None
    config: Annotated[tuple[Line, ...], BeforeValidator(split_files)] = ()
    usb: Line | None = None
    server: Server | None = None
    halt: Lines = ("monitor reset halt",)
    start: Lines = ("monitor reset",)
    drive: Line | None = None
    console: Line | None = None
    mount: Command = ()
    unmount: Command = ()
    flash: FlashCommand = ()
    reset: Command = ()
    environment: Line | None = None
    family: Uf2Family | None = None
    bootloader: Command = ()
    options: dict[str, str] = {}  # For a flasher from another package.

    @property
    def driver(self) -> Any:
        """The class that does the flashing."""
        return load_extension(FLASHERS, self.kind)

    @model_validator(mode="after")
    def _keys_suit_kind(self) -> Self:
        if self.kind not in (kinds := extension_names(FLASHERS)):
            hint = suggestion(self.kind, kinds)
            raise Invalid(f"unknown flasher '{self.kind}'. {hint}", "kind")
        needed, optional = self.driver.needed_keys, self.driver.optional_keys
        for key in needed:
            if not getattr(self, key):
                raise Invalid(f"the {self.kind} flasher needs '{key}'")
        known = (*needed, *optional, "timeout")
        if key := min(self.model_fields_set - {"kind", *known}, default=""):
            raise Invalid(f"the {self.kind} flasher has no '{key}'. {suggestion(key, known)}", key)
        if self.usb and not re.fullmatch(r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}", self.usb):
            raise Invalid("'usb' is a vendor and a product in hex, such as 0483:374b", "usb")
        return self


class Debug(Section):
    """A GDB server for the board."""

    server: Server
    start: Command = ()  # Runs it. Without one, it has to be running.


FlasherOrKind = Annotated[
    FlasherSettings, BeforeValidator(lambda one: {"kind": one} if isinstance(one, str) else one)
]


class Rtt(Section):
    channel: Annotated[Integer, Field(ge=0, lt=256)] = 0
    address: Annotated[Size, Field(lt=1 << 32)] | None = None  # Of the control block.
    server: FlasherOrKind | None = None  # By default, the flasher.


class Labgrid(Section):
    tags: dict[str, Line]
    coordinator: Line | None = None  # By default, LG_COORDINATOR.
    client: Line = "labgrid-client"
    serial: Line | None = None  # The resource's name, if a place has several ports.

    @field_validator("tags")
    @classmethod
    def _valid_tags(cls, tags: dict[str, str]) -> dict[str, str]:
        if not tags:
            raise Invalid("give at least one tag, or any place in the lab could be flashed")
        for key, value in tags.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]+=[^\s=,]+", f"{key}={value}"):
                raise Invalid(f"'{key}={value}' is not a valid labgrid tag", key)
        return tags


class Board(Section):
    name: Line
    target: Line
    flasher: FlasherOrKind
    probe: Line | None = None
    port: Line | None = None
    link: Annotated[Literal["serial", "semihosting", "rtt"], Folded] = "serial"
    rtt: Rtt = Field(default_factory=Rtt)
    tags: Annotated[tuple[Name, ...], separated_by(r"[,\n]")] = ()
    power_cycle: Command = ()
    port_wait: Seconds = 10
    debug: Debug | None = None
    labgrid: Labgrid | None = None
    virtual: bool = False

    @property
    def rtt_server(self) -> FlasherSettings:
        return self.rtt.server or self.flasher

    @field_validator("port")
    @classmethod
    def _path_or_url(cls, port: str) -> str:
        if "://" not in port:
            if not port.startswith("/"):
                raise ValueError(f"'{port}' is neither a full path nor a URL")
            return os.path.normpath(port)
        url = urlsplit(port)
        if url.scheme not in _URL_SCHEMES or not url.hostname or not url.port:
            raise ValueError("a URL is rfc2217://HOST:PORT or socket://HOST:PORT")
        return url.geturl()

    @model_validator(mode="after")
    def _rtt_is_served(self) -> Self:
        if self.link != "rtt":
            if "rtt" in self.model_fields_set:
                raise Invalid("'rtt' needs 'link: rtt' beside it", "rtt")
        elif self.labgrid:
            raise Invalid("a labgrid place is reached through its serial port", "link")
        elif self.rtt_server.kind not in ("openocd", "pyocd"):
            raise Invalid("RTT needs openocd or pyocd, as the flasher or as rtt.server", "link")
        elif not self.probe:
            raise Invalid(f"'probe' is missing from the board '{self.name}': RTT goes through it")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        kind = self.flasher.kind
        if self.link == "semihosting" and kind != "openocd":
            raise Invalid("semihosting needs the openocd flasher", "link")
        if self.labgrid:
            for key in ("port", "probe"):
                if getattr(self, key):
                    raise Invalid(f"a labgrid place brings its own {key}: remove this one", key)
            if self.flasher.driver.needs_probe or kind in ("mps3", "uf2"):
                raise Invalid("a labgrid place is flashed by labgrid, gdb or command", "flasher")
        elif kind == "labgrid":
            raise Invalid("the labgrid flasher needs a 'labgrid' key beside it", "flasher")
        elif self.link == "serial" and not self.port:
            raise Invalid(f"'port' is missing from the board '{self.name}'")
        if self.flasher.driver.needs_probe and not self.probe:
            raise Invalid(
                f"'probe' is missing from the board '{self.name}': {kind} needs the probe's "
                "serial number, which `et-hil boards` shows"
            )
        return self


class _File(Section):
    boards: tuple[Board, ...]
    state: Line | None = None
    wait: Seconds = 1800


@dataclass(frozen=True)
class Inventory:
    path: Path
    boards: tuple[Board, ...]
    targets: dict[str, Target]  # By the board's name.
    state: Path | None  # Where locks and records are kept, if not in the usual place.
    wait: float  # The longest wait for a free board, in seconds.

    def boards_for(self, target: Target) -> list[Board]:
        return [board for board in self.boards if self.targets[board.name].name == target.name]


def probe_key(serial_number: str) -> str:
    """The same for each spelling of a serial number: tools differ on case and leading zeros."""
    return serial_number.lower().lstrip("0")


def load_inventory(path: Path | str) -> Inventory:
    document = read_document(Path(path))
    parsed, folder = validate(_File, document), Path(path).absolute().parent
    _refuse_repeats(parsed.boards, document)
    loaded: dict[str, Target] = {}
    for index, board in enumerate(parsed.boards):
        try:
            if board.target not in loaded:
                loaded[board.target] = load_target(board.target, folder)
        except ConfigError as error:
            raise document.error(("boards", index, "target"), str(error)) from None
        _check_target(board, loaded[board.target], document, ("boards", index))
    return Inventory(
        path=Path(path).absolute(),
        boards=parsed.boards,
        targets={board.name: loaded[board.target] for board in parsed.boards},
        state=folder / Path(parsed.state).expanduser() if parsed.state else None,
        wait=parsed.wait,
    )


def _refuse_repeats(boards: tuple[Board, ...], document: Document) -> None:
    seen: dict[tuple[str, str], int] = {}
    for index, board in enumerate(boards):
        port = board.port and _port_key(board.port)
        probe = board.probe and probe_key(board.probe)
        for key, value in (("name", board.name.lower()), ("probe", probe), ("port", port)):
            if value is not None and (first := seen.setdefault((key, value), index)) != index:
                raise document.error(
                    ("boards", index, key),
                    f"the {key} '{getattr(board, key)}' is repeated; the board "
                    f"'{boards[first].name}' has it at {document.place(('boards', first, key))}",
                )


def _port_key(port: str) -> str:
    return urlsplit(port).netloc.lower() if "://" in port else os.path.realpath(port)


def _check_target(board: Board, target: Target, document: Document, key: Key) -> None:
    if target.native:
        raise document.error((*key, "target"), f"{target.name} is this computer, not a board")
    if board.link == "serial" and target.uart is None and not target.firmware:
        cause = f"{target.name} has no 'uart' key, which a serial link needs"
        raise document.error((*key, "target"), cause)
    _check_names(board.flasher, target, document, (*key, "flasher"))
    if board.rtt.server:
        _check_names(board.rtt.server, target, document, (*key, "rtt", "server"))


def _check_names(flasher: FlasherSettings, target: Target, document: Document, key: Key) -> None:
    names = target.flashers or Flashers()
    setting, value = {
        "pyocd": ("chip", flasher.chip or names.pyocd),
        "jlink": ("chip", flasher.chip or names.jlink),
        "probe-rs": ("chip", flasher.chip or names.probe_rs),
        "openocd": ("config", flasher.config or names.openocd),
        "labgrid": ("config", flasher.environment or flasher.config or names.openocd),
        "uf2": ("family", flasher.family or names.uf2),
        "mps3": ("target", names.mps3),
    }.get(flasher.kind, ("", True))
    if not value:
        remedy = "name an mps3-* target" if setting == "target" else f"give it a '{setting}'"
        cause = f"{target.name} has no settings for the {flasher.kind} flasher: {remedy}"
        raise document.error(key, cause)
