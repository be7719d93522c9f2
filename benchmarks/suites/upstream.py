import pytest
from executorch.backends.cortex_m.test.tester import CortexMTester

from models.operators import BENCHMARK, CASES


@pytest.mark.parametrize("name", BENCHMARK)
def test_operator(name):
    CortexMTester(*CASES[name].build()).test_dialect({}, {}, qtol=1)
