"""Strict stand-ins for programs that need a probe. Each is a copy of this file under its name.

They accept only the documented arguments, and pass the image on to a virtual board through GDB.
"""

import argparse
import os
import re
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

PROBE = "000683012345"
PROBE_RS_LIST = f"""\
The following debug probes were found:
[0]: STLink V2 -- 0483:3748: (ST-LINK)
[1]: Debug Probe (CMSIS-DAP) -- 2e8a:000c-0:E6614103 (CMSIS-DAP)
[2]: J-Link -- 1366:1015:{PROBE} (J-Link)"""


def on_board(*commands):
    lines = ["set architecture arm", f"target extended-remote {os.environ['STAND_IN_BOARD']}"]
    options = [word for line in [*lines, *commands] for word in ("-ex", line)]
    subprocess.run(["gdb-multiarch", "-nx", "-batch", *options], check=True)


def start(*loads):
    on_board(*loads, "monitor system_reset", "detach")


def parser(**required):
    made = argparse.ArgumentParser(allow_abbrev=False)
    for name, value in required.items():
        made.add_argument(name, required=True, choices=[value])
    return made


def pyocd():
    arguments = parser(**{"--target": "stm32f446retx", "--uid": PROBE.lstrip("0")})
    arguments.add_argument("action", choices=["load", "reset"])
    arguments.add_argument("--no-wait", action="store_true", required=True)
    if sys.argv[1] == "load":
        arguments.add_argument("--format", choices=["elf"], required=True)
        arguments.add_argument("file")
    given = arguments.parse_args()
    start(*([f"load {given.file}"] if given.action == "load" else []))


def jlink():
    switches = dict.fromkeys(("-NoGui", "-ExitOnError", "-AutoConnect"), "1")
    arguments = parser(**switches, **{"-Device": "STM32F446RE", "-If": "SWD", "-Speed": "4000"})
    arguments.add_argument("-USB", required=True)
    arguments.add_argument("-CommanderScript", required=True, type=Path)
    given = arguments.parse_args()
    if given.USB != PROBE:
        print("Connecting to J-Link via USB...FAILED: Cannot connect to J-Link.")
        return  # With status 0, as some releases do.
    script = given.CommanderScript.read_text()
    assert re.fullmatch(r"r\n((loadfile \S+\.bin 0x[0-9a-f]+\n)+r\n)?g\nq\n", script), script
    start(*(f"restore {n} binary {at}" for n, at in re.findall(r"loadfile (\S+) (\S+)", script)))


def probe_rs():
    if sys.argv[1:] == ["list"]:
        print(PROBE_RS_LIST)
        return
    arguments = parser(**{"--chip": "STM32F446RE", "--probe": f"1366:1015:{PROBE}"})
    arguments.add_argument("action", choices=["download", "reset"])
    arguments.add_argument("--non-interactive", action="store_true", required=True)
    if sys.argv[1] == "download":
        arguments.add_argument("--verify", action="store_true", required=True)
        arguments.add_argument("file")
        on_board(f"load {arguments.parse_args().file}", "disconnect")  # Left halted.
    else:
        arguments.parse_args()
        start()


def openocd():
    arguments = parser()
    arguments.add_argument("--search")
    arguments.add_argument("--command", action="append")
    script = "; ".join(arguments.parse_args().command)
    by_path, by_serial = 'adapter usb location "1-2"; ', f"; adapter serial {PROBE}"
    board = "script board/st_nucleo_f4.cfg"
    setup, _, work = script.partition(
        "; gdb_port disabled; tcl_port disabled; telnet_port disabled; "
    )
    assert setup in (board + by_serial, by_path + board), script
    # A board with no GDB server here is a file, which QEMU runs when semihosting is turned on.
    flash = Path(os.environ["STAND_IN_BOARD"])
    if image := re.fullmatch(r"program \{?(.+?)\}? verify reset exit", work):
        start(f"load {image[1]}") if flash.is_socket() else shutil.copy(image[1], flash)
    elif work == "init; reset run; shutdown":
        if flash.is_socket():
            start()
    else:
        run = r"init; reset halt; verify_image (\S+); reset halt; arm semihosting enable; resume"
        if Path(re.fullmatch(run, work)[1]).read_bytes() != flash.read_bytes():
            sys.exit("Error: checksum mismatch")
        machine = ["-machine", "netduinoplus2", "-display", "none", "-semihosting"]
        os.execvp("qemu-system-arm", ["qemu-system-arm", *machine, "-kernel", flash])


def forward(near_host, near_port, far_host, far_port, proxy):
    """Passes on one connection after another, and notes whom it would have logged in to."""
    assert near_host == far_host == "127.0.0.1"
    if proxy == "down":
        sys.exit("ssh: connect to host down port 22: No route to host")
    server = socket.create_server((near_host, int(near_port)))
    while True:
        with server.accept()[0] as near, socket.create_connection((far_host, far_port)) as far:
            Path(sys.argv[0]).with_name("proxy").write_text(proxy)
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(4096):
                (far if ready is near else near).sendall(data)


def ssh():
    """The exporter is this computer, so the command is run here."""
    words = sys.argv[1:]
    if "-L" in words:
        forward(*words[words.index("-L") + 1].split(":"), proxy=words[-1])
    elif "-O" not in words:
        command = [word for word in words[words.index("127.0.0.1") + 1 :] if word != "--"]
        os.execvp("sh", ["sh", "-c", " ".join(command)])


PROGRAMS = {"pyocd": pyocd, "JLinkExe": jlink, "probe-rs": probe_rs, "openocd": openocd, "ssh": ssh}

if __name__ == "__main__":
    PROGRAMS[Path(sys.argv[0]).name]()
