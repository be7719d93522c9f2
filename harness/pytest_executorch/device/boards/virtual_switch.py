"""A virtual board's power_cycle command. Its argument is the socket of the board's switch."""

import socket
import sys

if __name__ == "__main__":
    try:
        with socket.socket(socket.AF_UNIX) as switch:
            switch.settimeout(90)
            switch.connect(sys.argv[1])
            answer = switch.recv(4096).decode(errors="replace")
    except OSError as error:
        sys.exit(f"is `et-hil virtual-boards` still running? {error}")
    sys.exit(0 if answer == "on" else answer or "the board did not come back")
