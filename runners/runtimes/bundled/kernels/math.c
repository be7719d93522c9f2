// Transcendental functions and the activations made of them.
#include "../loops/map.h"

MAP_REAL(aten__reciprocal_out, 1, 1 / x[0])
MAP_REAL(aten__sqrt_out, 1, sqrt(x[0]))
MAP_REAL(aten__rsqrt_out, 1, 1 / sqrt(x[0]))
MAP_REAL(aten__exp_out, 1, exp(x[0]))
MAP_REAL(aten__expm1_out, 1, expm1(x[0]))
MAP_REAL(aten__log_out, 1, log(x[0]))
MAP_REAL(aten__log2_out, 1, log2(x[0]))
MAP_REAL(aten__log10_out, 1, log10(x[0]))
MAP_REAL(aten__log1p_out, 1, log1p(x[0]))
MAP_REAL(aten__sin_out, 1, sin(x[0]))
MAP_REAL(aten__cos_out, 1, cos(x[0]))
MAP_REAL(aten__tan_out, 1, tan(x[0]))
MAP_REAL(aten__asin_out, 1, asin(x[0]))
MAP_REAL(aten__acos_out, 1, acos(x[0]))
MAP_REAL(aten__atan_out, 1, atan(x[0]))
MAP_REAL(aten__atan2_out, 2, atan2(x[0], x[1]))
MAP_REAL(aten__sinh_out, 1, sinh(x[0]))
MAP_REAL(aten__cosh_out, 1, cosh(x[0]))
MAP_REAL(aten__tanh_out, 1, tanh(x[0]))
MAP_REAL(aten__erf_out, 1, erf(x[0]))

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

MAP_REAL(aten__sigmoid_out, 1, sigmoid(x[0]))
MAP_REAL(aten__leaky_relu_out, 2, x[0] > 0 ? x[0] : x[0] * x[1])
MAP_REAL(aten__elu_out, 4, (x[0] > 0 ? x[0] : expm1(x[0] * x[3]) * x[1]) * x[2])

static double gelu_by_tanh(double x) {
  return x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
}

REAL_RULE(exact_gelu, x[0] / 2 * (1 + erf(x[0] * M_SQRT1_2)))
REAL_RULE(tanh_gelu, gelu_by_tanh(x[0]))

KERNEL(aten__gelu_out) {
  bool exact = arg_equals(call, 1, "none");
  HIL_REQUIRE(exact || arg_equals(call, 1, "tanh"), "the approximation is neither none nor tanh");
  map_operands(call, 1, 2, exact ? &exact_gelu : &tanh_gelu);
}

KERNEL(aten__glu_out) {
  view in = arg_tensor(call, 0);
  require_floating(&in);
  int dim = arg_dim(call, 1, in.rank), half = in.sizes[dim] / 2;
  view values = view_slice(&in, dim, 0, half, 1);
  view gates = view_slice(&in, dim, half, in.sizes[dim] - half, 1);
  view out = arg_result_like(call, 2, &values);
  WALK(w, &out, &values, &gates) {
    store_real(&out, w.at[0], load_real(&in, w.at[1]) * sigmoid(load_real(&in, w.at[2])));
  }
}

static int64_t int_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = int_mul(base, base))
    if (bits & 1) result = int_mul(result, base);
  return result;
}

RULE(power, AS_OUTPUT, pow(x[0], x[1]), int_power(x[0], x[1]))
MAP(aten__pow_Tensor_Tensor_out, 2, power)
MAP(aten__pow_Tensor_Scalar_out, 2, power)
MAP(aten__pow_Scalar_out, 2, power)
