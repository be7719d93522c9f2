import numpy as np
import pytest

from tests.cli.conftest import et_hil  # noqa: F401


@pytest.fixture(autouse=True)
def _in_a_folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.linspace(-1, 1, 8, dtype="f4"))
