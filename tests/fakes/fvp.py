"""Stands in for a Corstone FVP. It is strict about what Arm documents, and then runs QEMU."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

K, M = 1 << 10, 1 << 20
ON_A_BOARD = (
    r"visualisation\.disable-visualisation|telnetterminal[0125]\.(start_telnet|quiet)"
    r"|uart0\.(out_file|unbuffered_output|shutdown_on_eot|shutdown_tag)"
)
IN_A_SUBSYSTEM = (
    r"cpu0\.(semihosting-(enable|cwd|cmd_line|(heap|stack)_(base|limit))|INITSVTOR)"
    r"|ethosu\.(num_macs|extra_args)"
)
# The names in Arm's own configuration files, and those that ExecuTorch's scripts pass.
MPS3_PARAMETERS = (
    rf"mps3_board\.({ON_A_BOARD}|DISABLE_GATING)|{IN_A_SUBSYSTEM}"
    r"|cpu0\.(CFG[ID]TCMSZ|INITNSVTOR|FPU|MVE)|core_clk\.mul"
)
MPS4_PARAMETERS = (
    rf"mps4_board\.({ON_A_BOARD}|subsystem\.({IN_A_SUBSYSTEM}))|vis_hdlcd\.disable_visualisation"
)
# Secure addresses and sizes, and the vector table's address at reset.
DDR = (0x70000000, 256 * M)
SSE_300 = [(0x10000000, 512 * K), (0x11000000, M), (0x30000000, 512 * K), (0x31000000, 2 * M), DDR]
SSE_310 = [
    (0x10000000, 32 * K),
    (0x11000000, 2 * M),
    (0x30000000, 32 * K),
    (0x31000000, 4 * M),
    DDR,
]
MPS4 = [
    (0x10000000, 32 * K),
    (0x11000000, 64 * K),
    (0x12000000, 2 * M),
    (0x30000000, 32 * K),
    (0x31000000, 4 * M),
    DDR,
]


def is_mps4(name):
    return name.endswith(("SSE-315", "SSE-320"))


def subsystem(name):
    return "mps4_board.subsystem." if is_mps4(name) else ""


def check_parameters(name, parameters):
    board, known = ("mps4", MPS4_PARAMETERS) if is_mps4(name) else ("mps3", MPS3_PARAMETERS)
    for parameter in parameters:
        if not re.fullmatch(known, parameter):
            sys.exit(f"Error: parameter '{parameter}' not found")
    required = {
        f"{board}_board.visualisation.disable-visualisation": "1",
        f"{subsystem(name)}cpu0.semihosting-enable": "1",
        **{f"{board}_board.telnetterminal{n}.start_telnet": "0" for n in (0, 1, 2, 5)},
        **({"vis_hdlcd.disable_visualisation": "1"} if is_mps4(name) else {}),
    }
    if not required.items() <= parameters.items():
        sys.exit("Error: a window would open, or semihosting is off")
    sizes = ("256", "512") if name.endswith(("U65", "315")) else ("32", "64", "128", "256")
    if name.endswith("320"):
        sizes = ("128", "256", "512", "1024", "2048")
    if parameters.get(f"{subsystem(name)}ethosu.num_macs") not in sizes:
        sys.exit("Error: ethosu.num_macs is out of range")


def check_image(path, regions, boot_address):
    """Returns the first two vectors."""
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        spans = [
            (segment[address], segment[size])
            for segment in elf.iter_segments("PT_LOAD")
            for address, size in (("p_vaddr", "p_memsz"), ("p_paddr", "p_filesz"))
        ]
        symbols = {s.name: s["st_value"] for s in elf.get_section_by_name(".symtab").iter_symbols()}
        spans += [
            (start, symbols[name.replace("_start", "_end")] - start)
            for name, start in symbols.items()
            if re.fullmatch(r"hil_pool_\w+_start", name)
        ]
        for start, size in spans:
            if size and not any(
                low <= start and start + size <= low + room for low, room in regions
            ):
                sys.exit(f"Error: {size} bytes at {start:#x} lie outside the memory map")
        vectors = elf.get_section_by_name(".vectors")
        if vectors["sh_addr"] != boot_address:
            sys.exit("Error: there is no vector table at the reset address")
        return vectors.data()[:8]


def main():
    name = Path(sys.argv[0]).name
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-C", action="append", default=[])
    parser.add_argument("-a", type=Path, required=True)
    parser.add_argument("--timelimit", type=int, required=True)
    arguments = parser.parse_args()
    parameters = dict(setting.split("=", 1) for setting in arguments.C)
    record = {"parameters": parameters, "environment": dict(os.environ)}
    Path(sys.argv[0]).with_name("last-run.json").write_text(json.dumps(record))

    check_parameters(name, parameters)
    layout = (SSE_310, 0x11000000) if "SSE-310" in name else (SSE_300, 0x10000000)
    if is_mps4(name):
        layout = (MPS4, 0x11000000)
    folder = Path(parameters[f"{subsystem(name)}cpu0.semihosting-cwd"])
    (folder / "boot.bin").write_bytes(check_image(arguments.a, *layout))
    print("telnetterminal0: Listening for serial connection on port 5000", flush=True)
    machine = "-M mps3-an547 -display none -monitor none -serial none -semihosting"
    boot = "-device loader,file=boot.bin,addr=0,force-raw=on"
    command = ["qemu-system-arm", *machine.split(), *boot.split(), "-kernel", arguments.a]
    subprocess.run(command, cwd=folder, timeout=arguments.timelimit + 60)
    sys.exit(int(os.environ.get("STAND_IN_STATUS", "0")))


if __name__ == "__main__":
    main()
