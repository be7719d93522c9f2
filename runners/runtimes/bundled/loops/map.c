#include "map.h"

#define MAX_OPERANDS (WALK_VIEWS - 1)

static int category(int dtype) { return is_floating(dtype) ? 2 : dtype != HIL_BOOL; }

// torch.result_type of the first and last operand. Within a category, a tensor with dimensions
// outranks a 0-d one, which outranks a scalar.
static int promoted_dtype(const hil_call *call, int operands) {
  int dtypes[2], scores[2];
  for (int k = 0; k < 2; k++) {
    int index = k * (operands - 1);
    view v = arg_operand(call, index);
    bool tensor = arg_value(call, index)->kind == HIL_KIND_TENSOR;
    dtypes[k] = !tensor && v.dtype == HIL_DOUBLE ? HIL_FLOAT : v.dtype;
    scores[k] = 3 * category(v.dtype) + tensor + (v.rank > 0);
  }
  if (scores[0] != scores[1]) return dtypes[scores[1] > scores[0]];
  if (dtypes[0] + dtypes[1] == HIL_UINT8 + HIL_INT8) return HIL_INT16;
  return (int)int_max(dtypes[0], dtypes[1]);
}

void map_operands(const hil_call *call, int operands, int result, const rule *how) {
  view in[MAX_OPERANDS], shape = {0};
  for (int k = 0; k < operands; k++) {
    in[k] = arg_operand(call, k);
    broadcast_shape(&shape, &in[k]);
  }
  view out = arg_result(call, result, &shape);
  int dtype = how->cast == AS_OUTPUT ? out.dtype
              : how->cast == AS_BOOL ? HIL_BOOL
                                     : promoted_dtype(call, operands);
  bool real = is_floating(dtype);
  HIL_REQUIRE(real ? !!how->real : !!how->integer, "this operator is not defined for %s",
              dtype_name(dtype));

  walk w = {.views = {&out}};
  int casts[MAX_OPERANDS];
  for (int k = 0; k < operands; k++) {
    bool tensor = arg_value(call, k)->kind == HIL_KIND_TENSOR;
    HIL_REQUIRE(!tensor || how->cast != AS_OUTPUT || category(in[k].dtype) <= category(dtype),
                "an operand of %s cannot give %s", dtype_name(in[k].dtype), dtype_name(dtype));
    // Arithmetic on float16 keeps its scalars in float32.
    casts[k] = !tensor && how->cast == AS_OUTPUT && dtype == HIL_HALF ? HIL_FLOAT : dtype;
    in[k] = view_broadcast(&in[k], &out);
    w.views[k + 1] = &in[k];
  }
  while (walk_next(&w)) {
    const int *at = w.at + 1;
    if (real) {
      double x[MAX_OPERANDS];
      for (int k = 0; k < operands; k++) x[k] = round_real(casts[k], load_real(&in[k], at[k]));
      store_real(&out, w.at[0], how->real(x));
    } else {
      int64_t x[MAX_OPERANDS];
      for (int k = 0; k < operands; k++)
        x[k] = dtype == HIL_BOOL ? load_real(&in[k], at[k]) != 0
                                 : wrap_int(dtype, load_int(&in[k], at[k]));
      store_int(&out, w.at[0], how->integer(x));
    }
  }
}

int64_t int_divide(int64_t a, int64_t b) {
  HIL_REQUIRE(b, "integer division by zero");
  return b == -1 ? int_sub(0, a) : a / b;
}

int64_t int_fmod(int64_t a, int64_t b) { return int_sub(a, int_mul(int_divide(a, b), b)); }

int64_t int_floor_divide(int64_t a, int64_t b) {
  return int_divide(a, b) - ((a < 0) != (b < 0) && int_fmod(a, b));
}

int64_t int_remainder(int64_t a, int64_t b) {
  return int_sub(a, int_mul(int_floor_divide(a, b), b));
}

double real_floor_divide(double a, double b) {
  if (b == 0) return a / b;
  // Flooring a / b would be wrong where the quotient rounds up to a whole number.
  double rest = fmod(a, b);
  return rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

double real_remainder(double a, double b) {
  double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

REAL_FUNCTION(minimum, real_min(x[0], x[1]))
REAL_FUNCTION(maximum, real_max(x[0], x[1]))
INT_FUNCTION(minimum, int_min(x[0], x[1]))
INT_FUNCTION(maximum, int_max(x[0], x[1]))
const rule minimum_rule = {minimum_real, minimum_int, AS_OUTPUT};
const rule maximum_rule = {maximum_real, maximum_int, AS_OUTPUT};
