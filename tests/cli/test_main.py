import os
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from pytest_executorch.cli.main import main


@pytest.mark.parametrize("buffering", [1, -1])
def test_a_closed_pipe_costs_neither_files_nor_the_status(
    relu_program, tmp_path, cache_dir, buffering
):
    def into_a_closed_pipe(*arguments):
        with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
            for name in ("stdout", "stderr"):
                reader, writer = os.pipe()
                os.close(reader)
                patch.setattr(sys, name, stack.enter_context(os.fdopen(writer, "w", buffering)))
            return main([*map(str, arguments)])

    program, (x,) = relu_program
    pte, array, cache = tmp_path / "m.pte", tmp_path / "x.npy", f"--hil-cache={cache_dir}"
    pte.write_bytes(program.pte)
    np.save(array, x.numpy())
    assert into_a_closed_pipe("targets") == 0
    assert into_a_closed_pipe("targets", "unknown") == 2
    assert into_a_closed_pipe("run", pte, array, "--out", tmp_path, cache) == 0
    assert np.load(tmp_path / "output_0.npy").tolist() == x.relu().tolist()
    with pytest.raises(SystemExit, match="0"):
        into_a_closed_pipe("--help")


@pytest.mark.parametrize("words", [("check", "m.pte", "--qtoll=1"), ("inspect", "m.pte", "x.npy")])
def test_an_unknown_argument_is_refused(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert f"unrecognized arguments: {words[-1]}" in capsys.readouterr().err
