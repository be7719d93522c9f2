"""What the plugin keeps on a test item."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..verify.evidence import Evidence

TARGET = pytest.StashKey[str]()
# One for each check and run, from the fixture's set-up to its teardown.
EVIDENCE = pytest.StashKey[list["Evidence"]]()
