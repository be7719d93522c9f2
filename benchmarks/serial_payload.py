"""How much of what crosses a serial line is payload, for a program of 100 kB.

Runs it on a virtual Nucleo-F446RE and counts the bytes at the port. Fails below 90%.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch

from pytest_executorch import Harness
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.boards.virtual import virtual_rack
from pytest_executorch.device.serial_port import Port

TARGET = "nucleo-f446re"
LEAST_SHARE = 0.9


class Projection(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.randn(250, 100))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x @ self.weight


def main() -> int:
    torch.manual_seed(0)
    model, x = Projection(), torch.randn(1, 250)
    sent, received = [], []
    write, read = Port.write, Port.read

    def counted_write(port: Port, data: bytes) -> None:
        sent.append(data)
        write(port, data)

    def counted_read(port: Port) -> bytes:
        received.append(read(port))
        return received[-1]

    with tempfile.TemporaryDirectory() as folder, virtual_rack(load_target(TARGET), 1) as rack:
        inventory = Path(folder, "boards.yaml")
        inventory.write_text(rack.inventory(TARGET))
        harness = Harness(TARGET, boards=inventory)
        program = harness.compile(model, (x,), flow="portable")
        with mock.patch.multiple(Port, write=counted_write, read=counted_read):
            result = harness.run(program, (x,))

    torch.testing.assert_close(result.outputs, model(x), atol=1e-3, rtol=1e-3)
    assert not result.runner.program_in_flash, "the program has to travel over the line"
    payload, out, back = len(program.pte) + x.nbytes, *(sum(map(len, p)) for p in (sent, received))
    both_ways = (payload + result.outputs.nbytes) / (out + back)
    print(f"program    {len(program.pte):7,} bytes, and {x.nbytes:,} of input")
    print(f"sent       {out:7,} bytes in {len(sent)} frames: {payload / out:.1%} payload")
    print(f"received   {back:7,} bytes")
    print(f"both ways  {both_ways:.1%} payload; {(out + back) * 10 / 115200:.1f} s at 115200 baud")
    return 0 if payload / out >= LEAST_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
