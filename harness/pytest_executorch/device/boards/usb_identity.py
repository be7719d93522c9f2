"""What identifies a serial port on USB, whose name may change whenever its board restarts."""

import os
from dataclasses import dataclass

from serial.tools import list_ports


@dataclass(frozen=True)
class UsbIdentity:
    serial_number: str
    socket: str  # The bus and the chain of hub ports, as in 1-2.4.
    interface: str  # Tells the ports of one device apart.


def identify(name: str) -> UsbIdentity | None:
    """None for a port that is absent, or not on USB."""
    return _usb_ports().get(os.path.realpath(name))


def find_after_restart(known: UsbIdentity, name: str) -> str | None:
    """A restart never moves the plug, but new firmware may bring another serial number."""
    ports = _usb_ports()
    in_place = [
        device
        for device, port in ports.items()
        if known.socket and (port.socket, port.interface) == (known.socket, known.interface)
    ]
    if found := _only(in_place, name) or _by_serial_number(known, ports, name):
        return found
    # Another board may have taken the name meanwhile.
    holder = ports.get(os.path.realpath(name))
    return None if holder and holder.socket != known.socket else name


def find_later(known: UsbIdentity, name: str) -> str:
    """Boards may have been replugged since `known` was seen, so a name that exists stands."""
    if os.path.exists(name):  # noqa: PTH110
        return name
    return _by_serial_number(known, _usb_ports(), name) or name


def _by_serial_number(known: UsbIdentity, ports: dict[str, UsbIdentity], name: str) -> str | None:
    alike = {
        device: port
        for device, port in ports.items()
        if (port.serial_number, port.interface) == (known.serial_number, known.interface)
    }
    if len(alike) > 1 or not known.serial_number:  # Cheap adapters share one, or have none.
        alike = {device: port for device, port in alike.items() if port == known}
    return _only(list(alike), name)


def _only(devices: list[str], name: str) -> str | None:
    if os.path.realpath(name) in devices:
        return name
    return devices[0] if len(devices) == 1 else None


def _usb_ports() -> dict[str, UsbIdentity]:
    try:
        listed = list_ports.comports()
    except (OSError, TypeError, ValueError):  # pyserial trips over a device that is leaving.
        return {}
    found = {}
    for port in listed:
        if port.vid is not None:
            socket, _, interface = (port.location or "").partition(":")
            identity = UsbIdentity(port.serial_number or "", socket, interface)
            found[os.path.realpath(port.device)] = identity
    return found
