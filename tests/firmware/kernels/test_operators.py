"""Every kernel against its Python version, natively and under the sanitizers."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from .cases import RECIPES, Case
from .effort import EFFORT

pytestmark = pytest.mark.filterwarnings("ignore:var.*degrees of freedom")


@pytest.mark.parametrize("operator", sorted(RECIPES))
@settings(
    max_examples=20 * EFFORT,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)
@given(seed=st.integers(0, 2**32))
def test_kernel_agrees_with_its_python_version(driver, operator, seed):
    case = Case.draw(operator, random.Random(f"{operator} {seed}"))
    driver.load(case.program(), isolate=True)
    case.check(driver.run(outputs=len(case.expected)))
