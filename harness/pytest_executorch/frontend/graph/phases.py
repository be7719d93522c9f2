"""Runs one phase of a compilation quietly, and names the cause when it fails."""

import io
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import torch

from ...errors import CompileError, HarnessError, causes_of
from ...fault import Fault, Kind, Site

_OPERATOR = re.compile(r"\b(aten|cortex_m|dim_order_ops|quantized_decomposed)(?:::|\.)(\w+)")
_NAMED_PASS = re.compile(r"running the '(\w+)' pass")
# ExecuTorch prints an operator with its whole schema, which buries the rest of the sentence.
_SCHEMA = re.compile(r"<\w+Overload: ([\w.]+)>: schema = .*? -> (?:\(.*?\)(?!\))|\S+)")
_NODE_DUMP = re.compile(r"^While executing %.*", re.MULTILINE | re.DOTALL)
_SHOWN_LINES = 6
_SHOWN_COLUMNS = 400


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
def phase(
    name: str, blame: Callable[[Fault, BaseException], Fault] | None = None, in_pass: str = ""
) -> Iterator[None]:
    """`blame` leads from an error's fault to the user's model."""
    with quiet() as printed:
        try:
            yield
        except HarnessError:
            raise
        except (Exception, SystemExit) as error:  # Vela exits on a bad argument.
            fault = _explain(name, error, printed.getvalue(), in_pass)
            raise CompileError(blame(fault, error) if blame else fault) from error


def summarize(error: BaseException) -> str:
    text = _NODE_DUMP.sub("", _SCHEMA.sub(r"\1", str(error)))
    lines = [_shorten(line) for line in text.splitlines() if line.strip() and "tlparse" not in line]
    return "\n    ".join([f"{type(error).__name__}: {''.join(lines[:1])}", *lines[1:_SHOWN_LINES]])


def _shorten(line: str) -> str:
    """In the middle, since the reason often comes last."""
    line, half = " ".join(line.split()), _SHOWN_COLUMNS // 2
    return line if len(line) <= _SHOWN_COLUMNS else f"{line[:half]} ... {line[-half:]}"


def _explain(name: str, error: BaseException, printed: str, known_pass: str) -> Fault:
    root = causes_of(error)[-1]
    failing_pass = known_pass or _failing_pass(error)
    in_pass = f", in the pass {failing_pass}" if failing_pass else ""
    cause = summarize(root)
    lines = [f"  cause: {cause}"]
    facts = {"step": name, "pass": failing_pass, "error_type": type(root).__name__}
    for frame in traceback.extract_tb(root.__traceback__)[-1:]:
        place = f"{'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno}"
        lines.append(f"  raised at {place}")
        facts["raised_at"] = None if place.startswith("<") else place  # Generated code is renamed.
        if frame.line and not frame.line.startswith("raise "):
            lines.append(f"    {frame.line}")
    complaints = [line for line in printed.splitlines() if "error" in line.lower()]
    return Fault(
        *("compile", Kind.RAISED, f"compilation failed at step '{name}'{in_pass}"),
        (*lines, *(f"  printed: {line}" for line in complaints[-_SHOWN_LINES:])),
        sites=tuple(Site(operator="::".join(parts)) for parts in _OPERATOR.findall(cause)),
        cause=cause.partition("\n")[0],
        facts=facts,
    )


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
