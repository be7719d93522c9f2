import pytest

from pytest_executorch import CheckFailed, CompileError

from .flows import is_for_the_npu, suited
from .operators import CASES, SAMPLE

REFUSED_FOR_THE_NPU = {
    "deconv_uneven": (CheckFailed, "a U55 has no transposed convolution of stride (1, 2)"),
    "avg_pool_whole_plane": (CheckFailed, "a pool's stride is at most 3"),
    "fallback_deconv_grouped": (CompileError, "the Arm quantizer takes the wrong channel axis"),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.sample) if name in SAMPLE else name for name in CASES],
)
def test_operator(hil, name, request):
    if is_for_the_npu(hil) and name in REFUSED_FOR_THE_NPU:
        error, reason = REFUSED_FOR_THE_NPU[name]
        request.applymarker(pytest.mark.xfail(raises=error, reason=reason, strict=True))
    case = CASES[name]
    hil.check(*case.build(), **suited(hil, case.options))
