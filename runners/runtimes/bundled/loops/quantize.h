// Conversion between real and quantized tensors, and fixed-point rescaling.
#pragma once

#include "args.h"

// Both take the arguments (input, scale, zero point, [axis,] min, max, dtype), and round each step
// as the operators' Python versions do.
void quantize(const hil_call *call, bool per_channel, int result);
void dequantize(const hil_call *call, bool per_channel, int result);

// Rounds value * multiplier * 2^(shift - 31) twice, as the Cortex-M operators do.
int32_t requantize_wide(int32_t value, int32_t multiplier, int32_t shift);

// The same. For the usual shifts, a nudge does the first rounding and one word holds the rest.
static inline int32_t requantize(int32_t value, int32_t multiplier, int32_t shift) {
  if (shift > -2 || shift < -33) return requantize_wide(value, multiplier, shift);
  int32_t nudge = ((value ^ multiplier) & INT32_MIN) | 1 << 30; // 2^30, with the product's sign.
  int32_t top = (int32_t)(((int64_t)value * multiplier + nudge) >> 32);
  return ((top >> (-shift - 2)) + 1) >> 1;
}

// The last step of an int8 operator.
typedef struct {
  int32_t multiplier, shift, zero_point, low, high;
} output_stage;

static inline int8_t finish_int8(const output_stage *stage, uint32_t sum) {
  uint32_t scaled = (uint32_t)requantize((int32_t)sum, stage->multiplier, stage->shift);
  int32_t code = (int32_t)(scaled + (uint32_t)stage->zero_point);
  if (code < stage->low) code = stage->low;
  return (int8_t)(code > stage->high ? stage->high : code);
}

static inline int arg_int32(const hil_call *call, int index) {
  return arg_int_in(call, index, INT32_MIN, INT32_MAX);
}

// A zero point or its negation, of an int8 or int16 tensor.
static inline int arg_offset(const hil_call *call, int index) {
  return arg_int_in(call, index, INT16_MIN, -INT16_MIN);
}

// The stage of an operator that lists its output's zero point, multiplier and shift in a row.
output_stage arg_output_stage(const hil_call *call, int index);
