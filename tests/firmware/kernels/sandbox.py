"""Builds and drives the runtime natively, under the address and undefined-behaviour sanitizers."""

import os
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path

import torch

from .pte import DTYPE_CODES, from_bytes, to_bytes
from .sources import BUNDLED, FLAGS, SOURCES, spelling

NATIVE = Path(__file__).parent / "native"
SANITIZE = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
ENVIRONMENT = {
    **os.environ,
    # The leak checker needs ptrace, which containers often deny; the runtime has no heap.
    "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0",
    "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
}
TENSOR_KIND = 4
SCALAR_KINDS = {int: (1, "<q"), bool: (2, "<?7x"), float: (3, "<d")}


class RefusedError(Exception):
    """The runtime called hil_fail()."""


def build(folder: Path, operators: Iterable[str]) -> None:
    """Leaves the executables `driver` and `fuzz` in the folder."""
    symbols = {name: f"hil_op_{spelling(name)}" for name in operators}
    (folder / "table.c").write_text(
        '#include "hil/kernel.h"\n'
        + "".join(f"void {symbol}(const hil_call *);\n" for symbol in symbols.values())
        + "const hil_kernel hil_kernels[] = {\n"
        + "".join(f'{{"{name}", {symbol}}},\n' for name, symbol in symbols.items())
        + "{0}};\n"
    )

    def gcc(*arguments):
        subprocess.run(["gcc", *FLAGS, *SANITIZE, "-Og", "-g1", *arguments], cwd=folder, check=True)

    gcc("-c", "-fsanitize-coverage=trace-pc", *SOURCES)
    gcc("-c", f"-I{BUNDLED}", "table.c", NATIVE / "sandbox.c")
    for name in ("driver", "fuzz"):
        gcc(f"-I{BUNDLED}", NATIVE / f"{name}.c", *sorted(folder.glob("*.o")), "-lm", "-o", name)


class Driver:
    """A `driver` process, started again after a sanitizer has ended it."""

    def __init__(self, executable: Path):
        self._executable = executable
        self._process = None

    def close(self) -> None:
        """Fails with the sanitizer's report, if there is one."""
        process, self._process = self._process, None
        if process:
            _, report = process.communicate()
            assert process.returncode == 0, report.decode(errors="replace")

    def _request(self, name: str, *words, payload: bytes = b"") -> list[str]:
        if not self._process:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            self._process = subprocess.Popen([self._executable], env=ENVIRONMENT, **pipes)
        line = " ".join(map(str, (name, len(payload), *words)))
        self._process.stdin.write(f"{line}\n".encode() + payload)
        self._process.stdin.flush()
        status, _, text = self._process.stdout.readline().decode().strip().partition(" ")
        if status == "refused":
            raise RefusedError(text)
        if status != "ok":
            self.close()
        return text.split()

    def load(self, pte: bytes, method="forward", planned=1 << 16, work=1 << 16, isolate=False):
        """Returns the bytes of working memory that the method takes."""
        return int(self._request("load", method, planned, work, int(isolate), payload=pte)[0])

    def set_input(self, index: int, value) -> None:
        if isinstance(value, torch.Tensor):
            words = (TENSOR_KIND, DTYPE_CODES[value.dtype], value.dim(), *value.shape)
            self._request("input", index, *words, payload=to_bytes(value))
        else:
            kind, layout = SCALAR_KINDS[type(value)]
            self._request("input", index, kind, payload=struct.pack(layout, value))

    def output(self, index: int):
        kind, digits, *numbers = self._request("output", index)
        data = bytes.fromhex(digits[1:])
        if int(kind) != TENSOR_KIND:
            return struct.unpack(dict(SCALAR_KINDS.values())[int(kind)], data)[0]
        code, *dims = map(int, numbers)
        dtype = next(dtype for dtype in DTYPE_CODES if DTYPE_CODES[dtype] == code)
        return from_bytes(data, dtype, dims[0::2], dims[1::2])

    def run(self, *inputs, outputs: int = 1) -> list:
        for index, value in enumerate(inputs):
            self.set_input(index, value)
        self._request("run")
        return [self.output(index) for index in range(outputs)]
