"""Runs one phase of a compilation quietly, and names the cause when it fails."""

import io
import logging
import os
import re
import sys
import textwrap
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import torch

from ..errors import CompileError, HarnessError, causes_of

_NAMED_PASS = re.compile(r"running the '(\w+)' pass")
_SHOWN_LINES = 6
_SHOWN_COLUMNS = 300


@contextmanager
def quiet() -> Iterator[io.StringIO]:
    """Keeps the tools' routine logs, warnings and prints to itself, and the RNG as it was."""
    printed = io.StringIO()
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))
    # Torch takes any handler here, pytest's included, as a request for its costly trace.
    trace = logging.getLogger("torch.__trace")
    handlers = trace.handlers
    if not os.environ.get("TORCH_TRACE"):
        trace.handlers = []
    try:
        with warnings.catch_warnings(), redirect_stdout(printed), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")
            yield printed
    finally:
        trace.handlers = handlers
        logging.disable(disabled)


@contextmanager
def native_output_dropped() -> Iterator[None]:
    """For a C++ library, which writes past Python's streams."""
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with Path(os.devnull).open("wb") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


@contextmanager
def phase(name: str) -> Iterator[None]:
    with quiet() as printed:
        try:
            yield
        except HarnessError:
            raise
        except (Exception, SystemExit) as error:  # Vela exits on a bad argument.
            raise CompileError(_explain(name, error, printed.getvalue())) from error


def summarize(error: BaseException) -> str:
    lines = [line for line in str(error).splitlines() if line.strip() and "tlparse" not in line]
    lines = [textwrap.shorten(line, _SHOWN_COLUMNS, placeholder=" ...") for line in lines]
    return "\n    ".join([f"{type(error).__name__}: {''.join(lines[:1])}", *lines[1:_SHOWN_LINES]])


def _explain(name: str, error: BaseException, printed: str) -> str:
    root = causes_of(error)[-1]
    failing_pass = _failing_pass(error)
    in_pass = f", in the pass {failing_pass}" if failing_pass else ""
    lines = [f"compilation failed at step '{name}'{in_pass}", f"  cause: {summarize(root)}"]
    for frame in traceback.extract_tb(root.__traceback__)[-1:]:
        lines.append(f"  raised at {'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno}")
        if frame.line and not frame.line.startswith("raise "):
            lines.append(f"    {frame.line}")
    complaints = [line for line in printed.splitlines() if "error" in line.lower()]
    return "\n".join([*lines, *(f"  printed: {line}" for line in complaints[-_SHOWN_LINES:])])


def _failing_pass(error: BaseException) -> str | None:
    for link in reversed(causes_of(error)):
        if named := _NAMED_PASS.search(str(link)):
            return named[1]
    owners = [
        type(frame.f_locals.get("self"))
        for link in causes_of(error)
        for frame, _ in traceback.walk_tb(link.__traceback__)
    ]
    passes = [
        owner.__name__
        for owner in owners
        if any(base.__name__ == "PassBase" for base in owner.__mro__)
    ]
    return passes[-1] if passes else None
