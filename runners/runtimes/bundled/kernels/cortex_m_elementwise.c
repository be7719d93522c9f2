// The Cortex-M operators that have no window and no weights.
#include "../loops/map.h"
#include "../loops/quantize.h"
#include "../loops/reduce.h"

KERNEL(cortex_m__quantize_per_tensor_out) { quantize(call, false, 6); }
KERNEL(cortex_m__dequantize_per_tensor_out) { dequantize(call, false, 6); }

MAP(cortex_m__minimum_out, 2, minimum_rule)
MAP(cortex_m__maximum_out, 2, maximum_rule)

typedef struct {
  view a, b, out;
} operands;

static operands arg_operands(const hil_call *call, int other, int result, int dtype) {
  view a = arg_typed(call, 0, dtype), b = arg_typed(call, other, dtype), shape = a;
  broadcast_shape(&shape, &b);
  return (operands){view_broadcast(&a, &shape), view_broadcast(&b, &shape),
                    arg_result_like(call, result, &shape)};
}

static uint32_t centred(const view *codes, int at, int zero_point) {
  return (uint32_t)(((const int8_t *)codes->data)[at] - zero_point);
}

KERNEL(cortex_m__quantized_add_out) {
  enum { HEADROOM_BITS = 20 };
  operands x = arg_operands(call, 4, 13, HIL_INT8);
  output_stage a = arg_output_stage(call, 1), b = arg_output_stage(call, 5);
  output_stage stage = arg_output_stage(call, 8);
  stage.low = arg_int32(call, 11);
  stage.high = arg_int32(call, 12);
  WALK(w, &x.out, &x.a, &x.b) {
    int32_t left = (int32_t)(centred(&x.a, w.at[1], a.zero_point) << HEADROOM_BITS);
    int32_t right = (int32_t)(centred(&x.b, w.at[2], b.zero_point) << HEADROOM_BITS);
    uint32_t sum = (uint32_t)requantize(left, a.multiplier, a.shift) +
                   (uint32_t)requantize(right, b.multiplier, b.shift);
    store_int(&x.out, w.at[0], finish_int8(&stage, sum));
  }
}

KERNEL(cortex_m__quantized_mul_out) {
  operands x = arg_operands(call, 2, 7, HIL_INT8);
  int a_zero = arg_offset(call, 1), b_zero = arg_offset(call, 3);
  output_stage stage = arg_output_stage(call, 4);
  WALK(w, &x.out, &x.a, &x.b) {
    uint32_t product = centred(&x.a, w.at[1], a_zero) * centred(&x.b, w.at[2], b_zero);
    store_int(&x.out, w.at[0], finish_int8(&stage, product));
  }
}

KERNEL(cortex_m__quantized_div_out) {
  bool wide = arg_tensor(call, 0).dtype == HIL_INT16;
  operands x = arg_operands(call, 2, 6, wide ? HIL_INT16 : HIL_INT8);
  int a_zero = arg_offset(call, 1), b_zero = arg_offset(call, 3), out_zero = arg_offset(call, 4);
  float scale = (float)arg_real(call, 5), high = wide ? INT16_MAX : INT8_MAX;
  WALK(w, &x.out, &x.a, &x.b) {
    float a = (float)((int)load_int(&x.a, w.at[1]) - a_zero);
    float b = (float)((int)load_int(&x.b, w.at[2]) - b_zero);
    float code = rintf((b != 0 ? a / b : 0) * scale) + (float)out_zero;
    store_real(&x.out, w.at[0], fminf(fmaxf(code, -high - 1), high));
  }
}

KERNEL(cortex_m__quantized_activation_out) {
  view in = arg_typed(call, 0, HIL_INT8), table = arg_vector(call, 1, 256);
  require_dtype(&table, HIL_INT8);
  view out = arg_result_like(call, 2, &in);
  WALK(w, &out, &in) copy_element(&out, w.at[0], &table, (int)centred(&in, w.at[1], INT8_MIN));
}

KERNEL(cortex_m__softmax_out) {
  // The multiplier has 31 fraction bits, and scales the input to a number with 26.
  enum { FRACTION_BITS = 31 + 26, OUTPUT_STEPS = 256 };
  view in = arg_typed(call, 0, HIL_INT8), out = arg_result_like(call, 7, &in);
  dim_set dim = DIM(arg_dim(call, 1, in.rank));
  int out_zero = arg_int_in(call, 3, INT8_MIN, INT8_MIN);
  double scale =
      ldexp(arg_int_in(call, 4, 1, INT32_MAX), arg_int_in(call, 5, -63, 63) - FRACTION_BITS);
  if (!view_count(&in)) return;
  view in_lanes = view_outer(&in, dim), out_lanes = view_outer(&out, dim);
  WALK(lane, &out_lanes, &in_lanes) {
    view to = view_inner(&out, dim, lane.at[0]), from = view_inner(&in, dim, lane.at[1]);
    double top = load_real(&from, lane_extreme(&from, true).at), sum = 0;
    WALK(w, &from) sum += exp((load_real(&from, w.at[0]) - top) * scale);
    WALK(w, &to, &from) {
      double share = exp((load_real(&from, w.at[1]) - top) * scale) / sum;
      store_real(&to, w.at[0], real_min(rint(share * OUTPUT_STEPS) + out_zero, INT8_MAX));
    }
  }
}

KERNEL(cortex_m__transpose_out) {
  view in = arg_typed(call, 0, HIL_INT8), permuted = arg_permuted(call, 1, &in);
  copy_to_result(call, 2, &permuted);
}

// The compiler lists the amounts in memory order for each tensor that this accepts.
static bool counts_as_channels_last(const hil_tensor *t) {
  return t->rank == 4 && (t->sizes[1] == 1 || (t->sizes[2] == 1 && t->sizes[3] == 1) ||
                          (t->dim_order[0] == 0 && t->dim_order[1] == 2));
}

KERNEL(cortex_m__pad_out) {
  static const int nhwc_place[] = {0, 3, 1, 2};
  view in = arg_typed(call, 0, HIL_INT8), value = arg_operand(call, 3);
  hil_call pre = arg_list(call, 1), post = arg_list(call, 2);
  require_count(&pre, 4);
  require_count(&post, 4);
  HIL_REQUIRE(in.rank <= 4, "expected a tensor of rank 4 or less, got rank %d", in.rank);
  bool channels_last = counts_as_channels_last(arg_raw_tensor(call, 0));
  int before[4] = {0}, after[4] = {0};
  for (int dim = 0; dim < in.rank; dim++) {
    int place = channels_last ? nhwc_place[dim] : 4 - in.rank + dim;
    before[dim] = arg_int_in(&pre, place, -MAX_ELEMENTS, MAX_ELEMENTS);
    after[dim] = arg_int_in(&post, place, -MAX_ELEMENTS, MAX_ELEMENTS);
  }
  pad_to_result(call, 4, &in, before, after, &value);
}
