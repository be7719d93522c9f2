// Arithmetic on sizes, with Python's rules, and the helpers of views and loops. A scalar result
// replaces the value that follows the operands.
#include "../loops/map.h"

static hil_value of_int(int64_t x) { return (hil_value){.kind = HIL_KIND_INT, .integer = x}; }
static hil_value of_bool(bool x) { return (hil_value){.kind = HIL_KIND_BOOL, .integer = x}; }
static hil_value of_real(double x) { return (hil_value){.kind = HIL_KIND_DOUBLE, .real = x}; }

static hil_value of_whole(double x) {
  HIL_REQUIRE(fabs(x) < 0x1p63, "%g does not fit in an int", x);
  return of_int((int64_t)x);
}

static void give(const hil_call *call, int index, hil_value result) {
  require_count(call, index + 1);
  *arg_value(call, index) = result;
}

// Reads the operands as floats into `x`, and as ints into `n`. Returns whether one is a float.
static bool read_scalars(const hil_call *call, int count, double *x, int64_t *n) {
  bool real = false;
  for (int k = 0; k < count; k++) {
    x[k] = arg_real(call, k);
    n[k] = arg_value(call, k)->integer;
    real |= arg_value(call, k)->kind == HIL_KIND_DOUBLE;
  }
  return real;
}

#define SCALAR(name, count, real, integer)                                                         \
  KERNEL(name) {                                                                                   \
    double x[count];                                                                               \
    int64_t n[count];                                                                              \
    bool is_real = read_scalars(call, count, x, n);                                                \
    give(call, count, is_real ? real : integer);                                                   \
  }
#define COMPARE(name, sign) SCALAR(name, 2, of_bool(x[0] sign x[1]), of_bool(n[0] sign n[1]))
#define ARITHMETIC(name, real, integer) SCALAR(name, 2, of_real(real), of_int(integer(n[0], n[1])))
#define ROUND(name, how) SCALAR(name, 1, of_whole(how(x[0])), of_int(n[0]))

ARITHMETIC(executorch_prim__add_Scalar, x[0] + x[1], int_add)
ARITHMETIC(executorch_prim__sub_Scalar, x[0] - x[1], int_sub)
ARITHMETIC(executorch_prim__mul_Scalar, x[0] * x[1], int_mul)
ARITHMETIC(executorch_prim__floordiv_Scalar, real_floor_divide(x[0], x[1]), int_floor_divide)
ARITHMETIC(executorch_prim__mod_Scalar, real_remainder(x[0], x[1]), int_remainder)
ARITHMETIC(executorch_prim__sym_max_Scalar, real_max(x[0], x[1]), int_max)
ARITHMETIC(executorch_prim__sym_min_Scalar, real_min(x[0], x[1]), int_min)
SCALAR(executorch_prim__neg_Scalar, 1, of_real(-x[0]), of_int(int_sub(0, n[0])))
COMPARE(executorch_prim__eq_Scalar, ==)
COMPARE(executorch_prim__lt_Scalar, <)
COMPARE(executorch_prim__le_Scalar, <=)
COMPARE(executorch_prim__gt_Scalar, >)
COMPARE(executorch_prim__ge_Scalar, >=)
ROUND(executorch_prim__ceil_Scalar, ceil)
ROUND(executorch_prim__round_Scalar, rint)
ROUND(executorch_prim__trunc_Scalar, trunc)
ROUND(executorch_prim__sym_int_Scalar, trunc)

KERNEL(executorch_prim__truediv_Scalar) {
  give(call, 2, of_real(arg_real(call, 0) / arg_real(call, 1)));
}
KERNEL(executorch_prim__sym_float_Scalar) { give(call, 1, of_real(arg_real(call, 0))); }
KERNEL(executorch_prim__sym_not_Scalar) { give(call, 1, of_bool(arg_real(call, 0) == 0)); }
KERNEL(executorch_prim__sym_ite_Scalar) {
  give(call, 3, *arg_value(call, arg_bool(call, 0) ? 1 : 2));
}

KERNEL(aten__sym_size_int) {
  view in = arg_tensor(call, 0);
  give(call, 2, of_int(in.sizes[checked_index(arg_int(call, 1), in.rank, "dimension")]));
}

KERNEL(aten__sym_numel) {
  view in = arg_tensor(call, 0);
  give(call, 1, of_int(view_count(&in)));
}

KERNEL(aten___local_scalar_dense) {
  view in = arg_vector(call, 0, 1);
  if (is_floating(in.dtype))
    give(call, 1, of_real(load_real(&in, 0)));
  else
    give(call, 1, in.dtype == HIL_BOOL ? of_bool(load_int(&in, 0)) : of_int(load_int(&in, 0)));
}

// Shares the input's bytes, as the views do that the compiler resolves in the memory plan.
KERNEL(executorch_prim__et_view_default) {
  require_count(call, 3);
  const hil_tensor *base = arg_raw_tensor(call, 0);
  view in = view_of(base), shape = arg_reshape(call, 1, &in), before = arg_typed(call, 2, in.dtype);
  require_rank(&before, shape.rank);
  hil_tensor *out = arg_raw_tensor(call, 2), shared = *out;
  shared.data = base->data;
  shared.capacity = base->capacity;
  for (int dim = 0; dim < shape.rank; dim++) shared.sizes[dim] = shape.sizes[dim];
  tensor_bytes(&shared);
  *out = shared;
}

// Stacks one turn's result onto those of a loop's earlier turns.
KERNEL(executorch_prim__et_copy_index_tensor) {
  require_count(call, 3);
  view from = arg_tensor(call, 1), shape = view_unsqueeze(&from, 0);
  int turn = arg_int_in(call, 2, 0, MAX_ELEMENTS - 1);
  shape.sizes[0] = turn + 1;
  HIL_REQUIRE(arg_raw_tensor(call, 0)->dim_order[0] == 0,
              "a loop's output must have its first dimension first in its dim order");
  view out = arg_output(call, 0, &shape), to = view_select(&out, 0, turn);
  copy_view(&to, &from);
}
