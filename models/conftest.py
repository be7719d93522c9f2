from pathlib import Path

import pytest

_SUITE = Path(__file__).parent


def pytest_configure(config):
    config.addinivalue_line("markers", "sample: the fixed part of the model suite that CI runs")


def pytest_collection_modifyitems(items):
    """A weak check is a mistake in this suite. The hook also sees the tests of other folders."""
    for item in items:
        if item.path.is_relative_to(_SUITE):
            item.add_marker(pytest.mark.filterwarnings("error::pytest_executorch.WeakCheckWarning"))
