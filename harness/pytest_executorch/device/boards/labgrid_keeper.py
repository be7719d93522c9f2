"""A process that holds a labgrid place until its standard input closes, and then releases it.

That input closes however the test run ends: normally, by Ctrl-C or by SIGKILL.
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

from ... import process
from ...errors import BenchError
from .labgrid import CLIENT_SECONDS
from .lease import output_of, require_success


def _ask(client: list[str], *arguments: str) -> str:
    return output_of(f"labgrid-client {' '.join(arguments)}", [*client, *arguments], CLIENT_SECONDS)


def _find(pattern: str, output: str) -> str:
    found = re.search(pattern, output, re.MULTILINE)
    if found is None:
        raise BenchError(f"cannot understand labgrid-client's answer:\n{output}")
    return found[1]


def _is_dismissed(within: float | None) -> bool:
    return bool(select.select([sys.stdin], [], [], within)[0])


def _tell(**answer: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(answer).encode() + b"\n")


def _await_turn(client: list[str], token: str, filters: list[str], wait: float) -> None:
    # The client's own wait has no limit.
    deadline = time.monotonic() + wait
    with process.spawn([*client, "wait", token], output=subprocess.DEVNULL) as waiting:
        while waiting.poll() is None:
            if _is_dismissed(within=0.05) or time.monotonic() > deadline:
                raise BenchError(
                    f"no labgrid place with {' '.join(filters)} came free within {wait:g} s "
                    "('wait' in the inventory). `labgrid-client who` shows the holders."
                )


def _acquire(client: list[str], token: str) -> None:
    try:
        answer = _ask(client, f"--place=+{token}", "acquire")
    except BenchError as error:
        # Its exporter is probably down, and another place may do.
        allocated = _find(r"allocations:\s+main: (.+)$", _ask(client, "wait", token))
        _tell(place=allocated, error=str(error))
    else:
        _tell(place=_find(r"^acquired place (.+)$", answer))


def keep(client: list[str], filters: list[str], wait: float) -> None:
    token, may_hold = None, False
    try:
        reservation = _ask(client, "reserve", *filters)
        token = _find(r"^\s*token: (\w+)$", reservation)
        if "state: allocated" not in reservation:
            _await_turn(client, token, filters, wait)
        may_hold = True
        _acquire(client, token)
        _is_dismissed(within=None)
    except BenchError as error:
        _tell(error=str(error))
    finally:
        if token:
            _give_back(client, token, may_hold)


def _give_back(client: list[str], token: str, may_hold: bool) -> None:
    try:
        # By token: every worker has the same labgrid identity, and could release another's place.
        if may_hold:
            _release(client, f"--place=+{token}")
    finally:
        _ask(client, "cancel-reservation", token)


def _release(client: list[str], place: str) -> None:
    finished = process.run([*client, place, "release"], timeout=CLIENT_SECONDS)
    if "is not acquired" not in finished.output:
        require_success(f"labgrid-client {place} release", finished, CLIENT_SECONDS)


if __name__ == "__main__":
    # A CI system that cancels a job signals every process; the closing input is the cue to go.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        keep(**json.loads(sys.argv[1]))
    except BenchError as failure:
        sys.exit(str(failure))
