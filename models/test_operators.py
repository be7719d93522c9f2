import pytest

from .operators import CASES, SAMPLE


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.sample) if name in SAMPLE else name for name in CASES],
)
def test_operator(hil, name):
    case = CASES[name]
    hil.check(*case.build(), **case.options)
