// Reading, writing and converting single elements.
#include "view.h"

#include <math.h>

const char *dtype_name(int dtype) {
  static const char *const names[] = {
      "uint8",   "int8",      "int16",         "int32",      "int64", "float16", "float32",
      "float64", "complex32", "complex64",     "complex128", "bool",  "qint8",   "quint8",
      "qint32",  "bfloat16",  [27] = "uint16", "uint32",     "uint64"};
  bool known = dtype >= 0 && dtype < (int)(sizeof names / sizeof *names) && names[dtype];
  return known ? names[dtype] : "unknown";
}

size_t dtype_size(int dtype) {
  switch (dtype) {
  case HIL_BOOL:
  case HIL_UINT8:
  case HIL_INT8: return 1;
  case HIL_INT16:
  case HIL_HALF: return 2;
  case HIL_INT32:
  case HIL_FLOAT: return 4;
  case HIL_INT64:
  case HIL_DOUBLE: return 8;
  }
  hil_fail("the bundled runtime has no dtype %s (%d)", dtype_name(dtype), dtype);
}

typedef union {
  float real;
  uint32_t bits;
} float_bits;

static float from_half(uint16_t half) {
  uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
  float_bits result = {.bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13};
  if (exponent == 0) result.real = (float)fraction * 0x1p-24f;
  return half & 0x8000 ? -result.real : result.real;
}

static uint16_t to_half(float value) {
  uint32_t sign = signbit(value) ? 0x8000 : 0;
  float_bits size = {.real = fabsf(value)};
  if (isnan(value)) return sign | 0x7e00;
  if (size.real >= 65520.0f) return sign | 0x7c00;
  if (size.real < 0x1p-14f) return sign | (uint32_t)rintf(size.real * 0x1p24f);
  uint32_t to_even = 0xfff + (size.bits >> 13 & 1);
  return sign | (size.bits - (112u << 23) + to_even) >> 13;
}

double round_real(int dtype, double value) {
  if (dtype == HIL_DOUBLE) return value;
  return dtype == HIL_HALF ? from_half(to_half((float)value)) : (float)value;
}

int64_t wrap_int(int dtype, int64_t value) {
  switch (dtype) {
  case HIL_BOOL: return value != 0;
  case HIL_UINT8: return (uint8_t)value;
  case HIL_INT8: return (int8_t)value;
  case HIL_INT16: return (int16_t)value;
  case HIL_INT32: return (int32_t)value;
  default: return value;
  }
}

// C leaves the cast undefined out of range; this gives what torch does on x86.
int64_t truncate_real(double value) { return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN; }

double load_real(const view *from, int at) {
  switch (from->dtype) {
  case HIL_FLOAT: return ((const float *)from->data)[at];
  case HIL_DOUBLE: return ((const double *)from->data)[at];
  case HIL_HALF: return from_half(((const uint16_t *)from->data)[at]);
  case HIL_INT64: return (double)load_int(from, at);
  default: return (int32_t)load_int(from, at);
  }
}

int64_t load_int(const view *from, int at) {
  switch (from->dtype) {
  case HIL_BOOL: return ((const uint8_t *)from->data)[at] != 0;
  case HIL_UINT8: return ((const uint8_t *)from->data)[at];
  case HIL_INT8: return ((const int8_t *)from->data)[at];
  case HIL_INT16: return ((const int16_t *)from->data)[at];
  case HIL_INT32: return ((const int32_t *)from->data)[at];
  case HIL_INT64: return ((const int64_t *)from->data)[at];
  default: return truncate_real(load_real(from, at));
  }
}

void store_real(const view *to, int at, double value) {
  switch (to->dtype) {
  case HIL_FLOAT: ((float *)to->data)[at] = (float)value; break;
  case HIL_DOUBLE: ((double *)to->data)[at] = value; break;
  case HIL_HALF: ((uint16_t *)to->data)[at] = to_half((float)value); break;
  case HIL_BOOL: store_int(to, at, value != 0); break;
  default: store_int(to, at, truncate_real(value));
  }
}

void store_int(const view *to, int at, int64_t value) {
  switch (to->dtype) {
  case HIL_BOOL: ((uint8_t *)to->data)[at] = value != 0; break;
  case HIL_UINT8:
  case HIL_INT8: ((uint8_t *)to->data)[at] = (uint8_t)value; break;
  case HIL_INT16: ((int16_t *)to->data)[at] = (int16_t)value; break;
  case HIL_INT32: ((int32_t *)to->data)[at] = (int32_t)value; break;
  case HIL_INT64: ((int64_t *)to->data)[at] = value; break;
  case HIL_DOUBLE: store_real(to, at, (double)value); break;
  default: store_real(to, at, (float)value);
  }
}

void copy_element(const view *to, int to_at, const view *from, int from_at) {
  if (to->dtype == HIL_FLOAT && from->dtype == HIL_FLOAT)
    ((float *)to->data)[to_at] = ((const float *)from->data)[from_at];
  else if (is_floating(from->dtype))
    store_real(to, to_at, load_real(from, from_at));
  else
    store_int(to, to_at, load_int(from, from_at));
}
