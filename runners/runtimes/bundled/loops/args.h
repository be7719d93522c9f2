// A kernel's arguments, by position. Each function refuses a missing one or one of another kind.
#pragma once

#include "hil/kernel.h"
#include "view.h"

#undef KERNEL // Zephyr defines it for every file.

// GCC would turn one of two identical kernels into a call to the other, and so link both.
#if __has_attribute(no_icf)
#define KERNEL(name) __attribute__((no_icf)) HIL_KERNEL(name)
#else
#define KERNEL(name) HIL_KERNEL(name)
#endif

// Where the constants lie, perhaps in flash. No output may be there. The executor sets it.
void protect_memory(const void *start, size_t size);
void require_writable(const hil_tensor *tensor);

void require_count(const hil_call *call, int count);
hil_value *arg_value(const hil_call *call, int index);
bool arg_given(const hil_call *call, int index); // Whether it is not None.
hil_tensor *arg_raw_tensor(const hil_call *call, int index);
view arg_tensor(const hil_call *call, int index);
view arg_typed(const hil_call *call, int index, int dtype);
// A tensor, or a scalar seen as a 0-d tensor of bool, int64 or float64.
view arg_operand(const hil_call *call, int index);
// A tensor of exactly `count` elements, as a vector.
view arg_vector(const hil_call *call, int index, int count);
int64_t arg_int(const hil_call *call, int index);
int arg_int_in(const hil_call *call, int index, int64_t low, int64_t high);
bool arg_bool(const hil_call *call, int index);
double arg_real(const hil_call *call, int index);
bool arg_equals(const hil_call *call, int index, const char *text);
int arg_dim(const hil_call *call, int index, int rank);

// A list's items, to be read with the same functions.
hil_call arg_list(const hil_call *call, int index);
view arg_shape(const hil_call *call, int index);
// A list of sizes for the elements of `v`, of which one may be -1.
view arg_reshape(const hil_call *call, int index, const view *v);
// One dimension or a list of distinct ones.
dim_set arg_dims(const hil_call *call, int index, int rank);
view arg_permuted(const hil_call *call, int index, const view *v);

// Gives an output the sizes of `shape`.
view arg_output(const hil_call *call, int index, const view *shape);
// The same for an operator's only output, which also settles the number of arguments.
view arg_result(const hil_call *call, int index, const view *shape);
// The same for a result that must have the dtype of `like` as well.
view arg_result_like(const hil_call *call, int index, const view *like);
// Makes the result a copy of `from`.
void copy_to_result(const hil_call *call, int index, const view *from);
// Pads each dimension with `value`, or crops it where the amount is negative.
void pad_to_result(const hil_call *call, int index, const view *from, const int *before,
                   const int *after, const view *value);
