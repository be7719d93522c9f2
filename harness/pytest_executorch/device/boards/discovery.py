"""Finds debug probes and serial ports on USB, without opening any of them."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from serial.tools import list_ports

_PROBES_BY_USB_PREFIX = {"0483:37": "ST-Link", "1366:": "J-Link", "0d28:": "CMSIS-DAP"}
_USUAL_FLASHER = {"ST-Link": "openocd", "J-Link": "jlink", "CMSIS-DAP": "pyocd"}


@dataclass(frozen=True)
class UsbDevice:
    usb: str  # Vendor and product, as in 0483:374b.
    product: str
    serial_number: str
    probe_kind: str | None
    ports: tuple[str, ...]


def discover(root: Path = Path("/")) -> list[UsbDevice]:
    """Every device that has a serial port. A probe with none is not seen."""
    # Linux's names in this folder survive replugging, unlike ttyACM0.
    stable = {link.resolve().name: str(link) for link in root.glob("dev/serial/by-id/*")}
    found: dict[str, UsbDevice] = {}
    for port in sorted(port for port in list_ports.comports() if port.vid is not None):
        usb, product = f"{port.vid:04x}:{port.pid:04x}", _printable(port.product)
        kinds = (kind for prefix, kind in _PROBES_BY_USB_PREFIX.items() if usb.startswith(prefix))
        kind = "CMSIS-DAP" if "CMSIS-DAP" in product else next(kinds, None)
        socket = (port.location or port.device).partition(":")[0]  # The rest names the interface.
        earlier = found[socket].ports if socket in found else ()
        ports = (*earlier, stable.get(port.name, port.device))
        found[socket] = UsbDevice(usb, product, _printable(port.serial_number), kind, ports)
    return [found[socket] for socket in sorted(found)]


def draft_inventory(devices: list[UsbDevice], target: str | None) -> str:
    """An entry for each probe. What USB cannot tell is left empty, and refused until filled in."""
    entries = [
        {
            "name": f"board-{number}",
            "target": target,
            "probe": device.serial_number or None,
            "port": device.ports[0],
            "flasher": _USUAL_FLASHER[device.probe_kind or ""],
        }
        for number, device in enumerate((d for d in devices if d.probe_kind), start=1)
    ]
    advice = (
        "# Drafted by `et-hil boards`. Replace each null; `et-hil targets` lists the targets.\n"
    )
    return advice + yaml.safe_dump({"boards": entries}, sort_keys=False, width=1000)


def _printable(text: str | None) -> str:
    return text if text and text.isprintable() else ""
