// Element-wise arithmetic, rounding and clamping.
#include "../loops/map.h"

RULE(add, AS_OUTPUT, x[0] + x[1] * x[2], int_add(x[0], int_mul(x[1], x[2])))
RULE(subtract, AS_OUTPUT, x[0] - x[1] * x[2], int_sub(x[0], int_mul(x[1], x[2])))
RULE(subtract_from, AS_OUTPUT, x[1] - x[0] * x[2], int_sub(x[1], int_mul(x[0], x[2])))
RULE(multiply, AS_OUTPUT, x[0] * x[1], int_mul(x[0], x[1]))
MAP(aten__add_out, 3, add)
MAP(aten__add_Scalar_out, 3, add)
MAP(aten__sub_out, 3, subtract)
MAP(aten__sub_Scalar_out, 3, subtract)
MAP(aten__rsub_Scalar_out, 3, subtract_from)
MAP(aten__mul_out, 2, multiply)
MAP(aten__mul_Scalar_out, 2, multiply)

REAL_RULE(divide, x[0] / x[1])
RULE(floor_divide, AS_OUTPUT, real_floor_divide(x[0], x[1]), int_floor_divide(x[0], x[1]))
RULE(floor_rest, AS_OUTPUT, real_remainder(x[0], x[1]), int_remainder(x[0], x[1]))
RULE(truncated_rest, AS_OUTPUT, fmod(x[0], x[1]), int_fmod(x[0], x[1]))
MAP(aten__div_out, 2, divide)
MAP(aten__div_Scalar_out, 2, divide)
MAP(aten__floor_divide_out, 2, floor_divide)
MAP(aten__remainder_Tensor_out, 2, floor_rest)
MAP(aten__remainder_Scalar_out, 2, floor_rest)
MAP(aten__fmod_Tensor_out, 2, truncated_rest)
MAP(aten__fmod_Scalar_out, 2, truncated_rest)

// The quotient is rounded to the output's dtype before it is truncated.
RULE(truncate_double, AS_OUTPUT, trunc(x[0] / x[1]), int_divide(x[0], x[1]))
REAL_RULE(truncate_float, trunc(round_real(HIL_FLOAT, x[0] / x[1])))
REAL_RULE(truncate_half, trunc(round_real(HIL_HALF, x[0] / x[1])))

static const rule *division(const hil_call *call) {
  if (!arg_given(call, 2)) return &divide;
  if (arg_equals(call, 2, "floor")) return &floor_divide;
  HIL_REQUIRE(arg_equals(call, 2, "trunc"), "the rounding mode is neither floor nor trunc");
  int dtype = arg_tensor(call, 3).dtype;
  return dtype == HIL_FLOAT  ? &truncate_float
         : dtype == HIL_HALF ? &truncate_half
                             : &truncate_double;
}

KERNEL(aten__div_out_mode) { map_operands(call, 2, 3, division(call)); }
KERNEL(aten__div_Scalar_mode_out) { map_operands(call, 2, 3, division(call)); }

RULE(negate, AS_OUTPUT, -x[0], int_sub(0, x[0]))
RULE(magnitude, AS_OUTPUT, fabs(x[0]), x[0] < 0 ? int_sub(0, x[0]) : x[0])
RULE(sign, AS_OUTPUT, (x[0] > 0) - (x[0] < 0), (x[0] > 0) - (x[0] < 0))
RULE(round_down, AS_OUTPUT, floor(x[0]), x[0])
RULE(round_up, AS_OUTPUT, ceil(x[0]), x[0])
RULE(round_to_even, AS_OUTPUT, rint(x[0]), x[0])
RULE(round_to_zero, AS_OUTPUT, trunc(x[0]), x[0])
MAP(aten__neg_out, 1, negate)
MAP(aten__abs_out, 1, magnitude)
MAP(aten__sign_out, 1, sign)
MAP(aten__floor_out, 1, round_down)
MAP(aten__ceil_out, 1, round_up)
MAP(aten__round_out, 1, round_to_even)
MAP(aten__trunc_out, 1, round_to_zero)

RULE(rectify, AS_OUTPUT, real_max(x[0], 0), int_max(x[0], 0))
RULE(between, AS_OUTPUT, real_min(real_max(x[0], x[1]), x[2]), int_min(int_max(x[0], x[1]), x[2]))
MAP(aten__relu_out, 1, rectify)
MAP(aten__minimum_out, 2, minimum_rule)
MAP(aten__maximum_out, 2, maximum_rule)

static void clamp(const hil_call *call) {
  int dtype = arg_tensor(call, 3).dtype;
  for (int index = 1; index <= 2 && !is_floating(dtype); index++) {
    if (!arg_given(call, index) || arg_value(call, index)->kind == HIL_KIND_TENSOR) continue;
    view bound = arg_operand(call, index);
    HIL_REQUIRE(wrap_int(dtype, load_int(&bound, 0)) == load_int(&bound, 0),
                "the bound %g does not fit in %s", load_real(&bound, 0), dtype_name(dtype));
  }
  require_count(call, 5);
  hil_value **args = call->args;
  if (!arg_given(call, 1))
    map_operands(&(hil_call){(hil_value *[]){args[0], args[2], args[3], args[4]}, 4}, 2, 2,
                 &minimum_rule);
  else if (!arg_given(call, 2))
    map_operands(call, 2, 3, &maximum_rule);
  else
    map_operands(call, 3, 3, &between);
}

KERNEL(aten__clamp_out) { clamp(call); }
KERNEL(aten__clamp_Tensor_out) { clamp(call); }
KERNEL(aten__hardtanh_out) { clamp(call); }
