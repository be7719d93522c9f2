#include "quantize.h"

#include "map.h"

#include <string.h>

typedef struct {
  view in, out, scale, zero_point;
  int precision; // The dtype that each step is rounded to.
} conversion;

static view parameter(const hil_call *call, int index, bool per_channel, const view *in) {
  if (!per_channel) {
    view v = arg_operand(call, index);
    v = view_squeeze(&v, ALL_DIMS);
    require_rank(&v, 0);
    return view_broadcast(&v, in);
  }
  int axis = checked_index(arg_int(call, 3), in->rank, "axis");
  view v = arg_vector(call, index, in->sizes[axis]);
  while (v.rank < in->rank - axis) v = view_unsqueeze(&v, 1);
  return view_broadcast(&v, in);
}

static conversion arg_conversion(const hil_call *call, bool per_channel, int result) {
  static const int64_t zero = 0;
  conversion c = {.in = arg_tensor(call, 0)};
  c.out = arg_result(call, result, &c.in);
  c.scale = parameter(call, 1, per_channel, &c.in);
  c.zero_point = arg_given(call, 2)
                     ? parameter(call, 2, per_channel, &c.in)
                     : view_broadcast(&(view){.data = (void *)&zero, .dtype = HIL_INT64}, &c.in);
  c.precision = per_channel && c.scale.dtype == HIL_DOUBLE ? HIL_DOUBLE : HIL_FLOAT;
  return c;
}

static void require_codes(const hil_call *call, bool per_channel, const view *codes) {
  require_dtype(codes, arg_int_in(call, 5 + per_channel, 0, INT8_MAX));
  HIL_REQUIRE(codes->dtype <= HIL_INT32, "%s is not a quantized dtype", dtype_name(codes->dtype));
}

// The usual conversion, which one loop in float32 rounds just as the general ones do.
static bool is_flat(const conversion *c, bool per_channel, const view *reals, const view *codes) {
  return !per_channel && reals->dtype == HIL_FLOAT && codes->dtype == HIL_INT8 &&
         load_real(&c->zero_point, 0) == (int8_t)load_int(&c->zero_point, 0) &&
         !memcmp(reals->strides, codes->strides, sizeof codes->strides);
}

void quantize(const hil_call *call, bool per_channel, int result) {
  conversion c = arg_conversion(call, per_channel, result);
  if (c.in.dtype != HIL_HALF) require_dtype(&c.in, HIL_FLOAT);
  require_codes(call, per_channel, &c.out);
  double low = arg_int32(call, 3 + per_channel), high = arg_int32(call, 4 + per_channel);
  if (is_flat(&c, per_channel, &c.in, &c.out) && low == INT8_MIN && high == INT8_MAX) {
    float inverse = (float)(1 / load_real(&c.scale, 0)), zero = (float)load_real(&c.zero_point, 0);
    for (int k = 0, count = view_count(&c.in); k < count; k++) {
      float code = rintf(((const float *)c.in.data)[k] * inverse) + zero;
      if (!(fabsf(code) <= INT8_MAX)) code = code > 0 ? INT8_MAX : code < 0 ? INT8_MIN : 0;
      ((int8_t *)c.out.data)[k] = (int8_t)code;
    }
    return;
  }
  double inverse = 0;
  int inverse_at = -1;
  WALK(w, &c.out, &c.in, &c.scale, &c.zero_point) {
    if (w.at[2] != inverse_at) inverse = round_real(c.precision, 1 / load_real(&c.scale, w.at[2]));
    inverse_at = w.at[2];
    double steps = rint(round_real(c.precision, load_real(&c.in, w.at[1]) * inverse));
    double code = round_real(c.precision, steps + load_real(&c.zero_point, w.at[3]));
    store_real(&c.out, w.at[0], real_min(real_max(code, low), high));
  }
}

void dequantize(const hil_call *call, bool per_channel, int result) {
  conversion c = arg_conversion(call, per_channel, result);
  require_codes(call, per_channel, &c.in);
  require_floating(&c.out);
  if (is_flat(&c, per_channel, &c.out, &c.in)) {
    float scale = (float)load_real(&c.scale, 0), zero = (float)load_real(&c.zero_point, 0);
    for (int k = 0, count = view_count(&c.in); k < count; k++)
      ((float *)c.out.data)[k] = (((const int8_t *)c.in.data)[k] - zero) * scale;
    return;
  }
  if (!per_channel && c.out.dtype == HIL_DOUBLE) c.precision = HIL_DOUBLE;
  int steps_dtype = per_channel ? c.precision : c.out.dtype;
  WALK(w, &c.out, &c.in, &c.scale, &c.zero_point) {
    double code = load_real(&c.in, w.at[1]);
    if (!per_channel) code = round_real(steps_dtype, code);
    double steps = round_real(steps_dtype, code - load_real(&c.zero_point, w.at[3]));
    double scale = round_real(c.precision, load_real(&c.scale, w.at[2]));
    store_real(&c.out, w.at[0], round_real(c.precision, steps * scale));
  }
}

int32_t requantize_wide(int32_t value, int32_t multiplier, int32_t shift) {
  HIL_REQUIRE(shift > -64 && shift < 64, "shift %d is out of range", (int)shift);
  uint64_t product = (uint64_t)((int64_t)value * multiplier);
  if (shift > 0) product <<= shift;
  int64_t high = (int64_t)(product + (1 << 30)) >> 31;
  if (shift >= 0) return (int32_t)high;
  // Halves round away from zero.
  return (int32_t)((high + ((int64_t)1 << (-shift - 1)) - (high < 0)) >> -shift);
}

output_stage arg_output_stage(const hil_call *call, int index) {
  return (output_stage){arg_int32(call, index + 1), arg_int32(call, index + 2),
                        arg_offset(call, index), INT8_MIN, INT8_MAX};
}
