import pytest

from models.operators import BENCHMARK, CASES


@pytest.mark.parametrize("name", BENCHMARK)
def test_operator(hil, name):
    hil.check(*CASES[name].build(), **CASES[name].options)
