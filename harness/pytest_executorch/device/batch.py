"""Runs a job through a program that ends by itself and leaves a reply file."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from .. import process
from ..errors import BenchError
from ..progress import announce
from ..protocol.transcript import Job, Transcript
from .files import read_replies, write_requests


def run_batch(
    name: str,
    job: Job,
    command: Callable[[Path], process.Command],
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> Transcript:
    """`command` is given the working folder. Only the reply file counts, never the exit status."""
    try:
        with tempfile.TemporaryDirectory(prefix="hil-") as temporary, announce(f"running {name}"):
            folder = Path(temporary)
            write_requests(folder, job)
            finished = process.run(command(folder), timeout=timeout, cwd=folder, env=env)
            transcript = read_replies(folder, job)
    except OSError as error:
        raise BenchError(f"cannot run {name}: {error}") from None
    if transcript.pending is None:
        return transcript

    if finished.status is None:
        ending = f"did not finish within {timeout:g} s (--hil-timeout)"
    else:
        ending = f"ended early with status {finished.status}"
    if finished.output.strip():
        ending += f". {name} printed:\n{_excerpt(finished.output)}"
    if transcript.hello is None:
        raise BenchError(f"the runner never answered: {name} {ending}")
    transcript.silence, transcript.timed_out = ending, finished.status is None
    return transcript


def _excerpt(output: str) -> str:
    """Both ends, since a sanitizer gives its cause first and a simulator gives it last."""
    lines = [line for line in output.splitlines() if line.strip() and "has no peer" not in line]
    shown = lines if len(lines) <= 16 else [*lines[:10], "...", *lines[-5:]]
    return "\n".join(f"  {line}" for line in shown)
