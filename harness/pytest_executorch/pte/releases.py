"""Recognises what an older ExecuTorch wrote, and today's would refuse or run wrongly."""

from .flatbuffer import Table
from .method import Instruction, Method, TensorSpec, ValueList

# The release in which an operator last changed, and how many arguments it has had since.
_ARGUMENTS = {
    "cortex_m::quantized_add.out": ("1.3", 14),
    "cortex_m::quantized_avg_pool2d.out": ("1.5", 10),
    "cortex_m::quantized_batch_matmul.out": ("1.4", 9),
    "cortex_m::quantized_conv2d.out": ("1.4", 14),
    "cortex_m::quantized_depthwise_conv2d.out": ("1.4", 15),
    "cortex_m::quantized_transpose_conv2d.out": ("1.4", 16),
}
_NHWC_PLACES = (0, 3, 1, 2)


def changed_operators(method: Method) -> str | None:
    """Why today's kernels cannot run the method, if they cannot."""
    changes = {one.name: change for one in method.instructions if (change := _change(method, one))}
    if not changes:
        return None
    causes = ", and ".join(f"the arguments of {name} {how}" for name, how in changes.items())
    return f"the program is from another ExecuTorch release, so export it again: {causes}"


def _change(method: Method, call: Instruction) -> str | None:
    if call.name in _ARGUMENTS:
        release, count = _ARGUMENTS[call.name]
        given = len(call.args) - 1  # The result is listed once more.
        if given != count:
            when = f" in {release}" if given < count else ""
            return f"changed{when} (it passes {given}, and the kernel takes {count})"
    if call.name == "cortex_m::pad.out" and _pads_in_logical_order(method, call):
        return "changed in 1.3 (a channels-last tensor's padding is now in memory order)"
    return None


def _pads_in_logical_order(method: Method, call: Instruction) -> bool:
    match [method.values[index] for index in call.args]:
        case [
            TensorSpec() as given,
            ValueList() as pre,
            ValueList() as post,
            *_,
            TensorSpec() as out,
        ]:
            amounts = [method.values[index] for index in (*pre.indices, *post.indices)]
        case _:
            return False
    numbers = [amount for amount in amounts if isinstance(amount, int)]
    # A dynamic result has only a bound for a shape, and the kernel gives it the real one.
    if len(given.shape) != 4 or len(numbers) != 8 or (out.dynamic and not given.dynamic):
        return False
    is_either = given.shape[1] == 1 or given.shape[2:] == (1, 1)
    if not is_either and given.dim_order[:2] != (0, 2):
        return False
    places = zip(given.shape, _NHWC_PLACES, strict=True)
    padded = tuple(size + numbers[place] + numbers[4 + place] for size, place in places)
    return out.shape != padded or (not is_either and out.dim_order == (0, 1, 2, 3))


def has_inline_constants(pte: bytes) -> bool:
    """The layout of releases before 0.4. ExecuTorch's builds no longer read it."""
    segment = Table.root(pte).table(5)
    return segment is None or not segment.extent(1, 8)[1]
