"""Finds debug probes and serial ports on USB, without opening any of them."""

from dataclasses import dataclass
from pathlib import Path

import yaml

_PROBE_MAKERS = {"0483": "ST-Link", "1366": "J-Link", "0d28": "CMSIS-DAP"}
_ST_LINK_PRODUCTS = "37"  # ST's other USB IDs are no probes.
_USUAL_FLASHER = {"ST-Link": "openocd", "J-Link": "jlink", "CMSIS-DAP": "pyocd"}


@dataclass(frozen=True)
class UsbDevice:
    usb: str  # Vendor and product, as in 0483:374b.
    product: str
    serial_number: str
    probe_kind: str | None
    ports: tuple[str, ...]


def discover(root: Path = Path("/")) -> list[UsbDevice]:
    """Every device that is a probe or has a port, from Linux's /sys and /dev under `root`."""
    # These names survive replugging, unlike ttyACM0.
    stable = {link.resolve().name: str(link) for link in root.glob("dev/serial/by-id/*")}
    found = []
    for folder in sorted(root.glob("sys/bus/usb/devices/*")):
        vendor, product_id, product, serial_number = (
            _read(folder / name) for name in ("idVendor", "idProduct", "product", "serial")
        )
        kind = "CMSIS-DAP" if "CMSIS-DAP" in product else _PROBE_MAKERS.get(vendor)
        if kind == "ST-Link" and not product_id.startswith(_ST_LINK_PRODUCTS):
            kind = None
        terminals = sorted([*folder.glob("*:*/tty/tty*"), *folder.glob("*:*/ttyUSB*")])
        ports = tuple(stable.get(tty.name, str(root / "dev" / tty.name)) for tty in terminals)
        if vendor and (kind or ports):
            found.append(UsbDevice(f"{vendor}:{product_id}", product, serial_number, kind, ports))
    return found


def draft_inventory(devices: list[UsbDevice], target: str | None) -> str:
    """An entry for each probe. What USB cannot tell is left empty, and refused until filled in."""
    entries = [
        {
            "name": f"board-{number}",
            "target": target,
            "probe": device.serial_number or None,
            "port": device.ports[0] if device.ports else None,
            "flasher": _USUAL_FLASHER[device.probe_kind or ""],
        }
        for number, device in enumerate((d for d in devices if d.probe_kind), start=1)
    ]
    advice = (
        "# Drafted by `et-hil boards`. Replace each null; `et-hil targets` lists the targets.\n"
    )
    return advice + yaml.safe_dump({"boards": entries}, sort_keys=False, width=1000)


def _read(attribute: Path) -> str:
    try:
        text = attribute.read_text(errors="replace").strip()
    except OSError:
        return ""
    return text if text.isprintable() else ""
