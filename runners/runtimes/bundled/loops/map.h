// The element-wise loop. An operator's first arguments, tensors and scalars alike, are its
// operands: they are broadcast, cast to one dtype, and handed to a rule as x[0], x[1] and so on.
#pragma once

#include "args.h"

#include <math.h>

typedef enum {
  AS_OUTPUT,   // Arithmetic: the output already has the promoted dtype.
  AS_PROMOTED, // Comparisons.
  AS_BOOL,     // Logic.
} operand_cast;

// Floating-point dtypes go through `real`, and the others through `integer`. Either may be null.
typedef struct {
  double (*real)(const double *x);
  int64_t (*integer)(const int64_t *x);
  operand_cast cast;
} rule;

void map_operands(const hil_call *call, int operands, int result, const rule *how);

#define REAL_FUNCTION(name, value)                                                                 \
  static double name##_real(const double *x) { return value; }
#define INT_FUNCTION(name, value)                                                                  \
  static int64_t name##_int(const int64_t *x) { return value; }

#define RULE(name, cast, real, integer)                                                            \
  REAL_FUNCTION(name, real)                                                                        \
  INT_FUNCTION(name, integer)                                                                      \
  static const rule name = {name##_real, name##_int, cast};
#define REAL_RULE(name, real)                                                                      \
  REAL_FUNCTION(name, real)                                                                        \
  static const rule name = {name##_real, NULL, AS_OUTPUT};
#define INT_RULE(name, cast, integer)                                                              \
  INT_FUNCTION(name, integer)                                                                      \
  static const rule name = {NULL, name##_int, cast};

// The kernel of an operator whose arguments are its operands and then its output.
#define MAP(name, operands, how)                                                                   \
  KERNEL(name) { map_operands(call, operands, operands, &how); }
#define MAP_REAL(name, operands, real)                                                             \
  REAL_RULE(name##_rule, real)                                                                     \
  MAP(name, operands, name##_rule)

// Integer arithmetic wraps, as torch's does.
static inline int64_t int_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static inline int64_t int_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
static inline int64_t int_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static inline int64_t int_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t int_max(int64_t a, int64_t b) { return a > b ? a : b; }
// Unlike fmin and fmax, these pass a NaN on.
static inline double real_min(double a, double b) { return a < b || isnan(a) ? a : b; }
static inline double real_max(double a, double b) { return a > b || isnan(a) ? a : b; }

// The first two round as C does, and the others as Python does.
int64_t int_divide(int64_t a, int64_t b);
int64_t int_fmod(int64_t a, int64_t b);
int64_t int_floor_divide(int64_t a, int64_t b);
int64_t int_remainder(int64_t a, int64_t b);
double real_floor_divide(double a, double b);
double real_remainder(double a, double b);

extern const rule minimum_rule, maximum_rule;
