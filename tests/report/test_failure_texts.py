"""Known-failure files store the words of a failure, so those have to stay as released."""

import re
from pathlib import Path

import pytest

from pytest_executorch import CheckFailed, HarnessError
from pytest_executorch.report.stored.known_failures import KnownFailure, load_known_failures
from pytest_executorch.versions import executorch_series

from .failures import FAILURES, provoke

RELEASED = Path(__file__).parent / "released" / "6173681"
_, *PARTS = re.split(r"^== (\w+)\n", (RELEASED / "messages.txt").read_text(), flags=re.MULTILINE)
MESSAGES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
# It now depends on what was measured or tried, and no file stores it.
ADVICE = re.compile(r'Calibrate on data|flow="portable" decomposes')


def words(message):
    """Without the paths, figures and call stacks, which vary with the computer."""
    return re.sub(r"called from .*|(?<= )/\S+|0x\w+|-?\d[\d.,e+-]*", "#", message).split()


@pytest.mark.skipif(executorch_series() != (1, 5), reason="they were made with 1.5")
@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_keeps_its_words_and_its_known_cause(name, tmp_path, cache_dir):
    with pytest.raises((CheckFailed, HarnessError)) as caught:
        provoke(name, tmp_path, cache_dir)
    released = words(ADVICE.split(MESSAGES[name])[0])
    assert words(str(caught.value))[: len(released)] == released
    listed = load_known_failures(RELEASED / "known-failures.yaml")[name]
    assert KnownFailure.of(caught.value).is_like(listed)
