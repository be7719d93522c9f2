#include "args.h"

#include <string.h>

static uintptr_t protected_start;
static size_t protected_size;

void protect_memory(const void *start, size_t size) {
  protected_start = (uintptr_t)start;
  protected_size = size;
}

void require_writable(const hil_tensor *tensor) {
  HIL_REQUIRE(!tensor->capacity || (uintptr_t)tensor->data - protected_start >= protected_size,
              "the program writes to a constant tensor");
}

void require_count(const hil_call *call, int count) {
  HIL_REQUIRE((int)call->count == count, "expected %d arguments or items, got %d", count,
              (int)call->count);
}

hil_value *arg_value(const hil_call *call, int index) {
  HIL_REQUIRE((uint32_t)index < call->count, "argument or item %d is missing", index);
  return call->args[index];
}

static hil_value *arg_of_kind(const hil_call *call, int index, hil_kind kind) {
  static const char *const names[] = {"None",     "an int",   "a bool", "a float",
                                      "a tensor", "a string", "a list"};
  hil_value *value = arg_value(call, index);
  HIL_REQUIRE(value->kind == kind, "argument or item %d is %s, not %s", index, names[value->kind],
              names[kind]);
  return value;
}

bool arg_given(const hil_call *call, int index) {
  return arg_value(call, index)->kind != HIL_KIND_NONE;
}

hil_tensor *arg_raw_tensor(const hil_call *call, int index) {
  return arg_of_kind(call, index, HIL_KIND_TENSOR)->tensor;
}

view arg_tensor(const hil_call *call, int index) { return view_of(arg_raw_tensor(call, index)); }

view arg_typed(const hil_call *call, int index, int dtype) {
  view v = arg_tensor(call, index);
  HIL_REQUIRE(v.dtype == dtype, "argument or item %d is a tensor of %s, not %s", index,
              dtype_name(v.dtype), dtype_name(dtype));
  return v;
}

view arg_operand(const hil_call *call, int index) {
  hil_value *value = arg_value(call, index);
  switch (value->kind) {
  case HIL_KIND_BOOL: return (view){.data = &value->integer, .dtype = HIL_BOOL}; // Little-endian.
  case HIL_KIND_INT: return (view){.data = &value->integer, .dtype = HIL_INT64};
  case HIL_KIND_DOUBLE: return (view){.data = &value->real, .dtype = HIL_DOUBLE};
  default: return arg_tensor(call, index);
  }
}

view arg_vector(const hil_call *call, int index, int count) {
  view v = arg_tensor(call, index);
  v = view_squeeze(&v, ALL_DIMS);
  if (v.rank == 0) v = view_unsqueeze(&v, 0);
  HIL_REQUIRE(v.rank == 1 && v.sizes[0] == count, "argument %d is not a vector of %d elements",
              index, count);
  return v;
}

int64_t arg_int(const hil_call *call, int index) {
  return arg_of_kind(call, index, HIL_KIND_INT)->integer;
}

int arg_int_in(const hil_call *call, int index, int64_t low, int64_t high) {
  int64_t value = arg_int(call, index);
  HIL_REQUIRE(value >= low && value <= high, "argument or item %d is %lld, outside %d to %d", index,
              (long long)value, (int)low, (int)high);
  return (int)value;
}

bool arg_bool(const hil_call *call, int index) {
  // A Python caller may pass 0 or 1 for a bool, and the emitter keeps it as an int.
  if (arg_value(call, index)->kind == HIL_KIND_INT) return arg_int_in(call, index, 0, 1);
  return arg_of_kind(call, index, HIL_KIND_BOOL)->integer;
}

double arg_real(const hil_call *call, int index) {
  const hil_value *value = arg_value(call, index);
  if (value->kind == HIL_KIND_INT || value->kind == HIL_KIND_BOOL) return (double)value->integer;
  return arg_of_kind(call, index, HIL_KIND_DOUBLE)->real;
}

bool arg_equals(const hil_call *call, int index, const char *text) {
  const hil_value *value = arg_of_kind(call, index, HIL_KIND_STRING);
  return value->string.length == strlen(text) && !memcmp(value->string.chars, text, strlen(text));
}

int arg_dim(const hil_call *call, int index, int rank) {
  return checked_dim(arg_int(call, index), rank);
}

hil_call arg_list(const hil_call *call, int index) {
  const hil_value *value = arg_of_kind(call, index, HIL_KIND_LIST);
  return (hil_call){value->list.items, value->list.count};
}

static view shape_from(const hil_call *call, int index, int smallest) {
  hil_call sizes = arg_list(call, index);
  HIL_REQUIRE(sizes.count <= HIL_MAX_RANK, "the rank would be over %d", HIL_MAX_RANK);
  view shape = {.rank = (uint8_t)sizes.count};
  for (int dim = 0; dim < shape.rank; dim++)
    shape.sizes[dim] = arg_int_in(&sizes, dim, smallest, MAX_ELEMENTS);
  return shape;
}

view arg_shape(const hil_call *call, int index) { return shape_from(call, index, 0); }

view arg_reshape(const hil_call *call, int index, const view *v) {
  view shape = shape_from(call, index, -1);
  shape.dtype = v->dtype;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.sizes[dim] != -1) continue;
    shape.sizes[dim] = 1;
    int others = view_count(&shape);
    HIL_REQUIRE(others, "size -1 is ambiguous beside size 0");
    shape.sizes[dim] = view_count(v) / others;
  }
  HIL_REQUIRE(view_count(&shape) == view_count(v), "cannot view %d elements as %d", view_count(v),
              view_count(&shape));
  return shape;
}

dim_set arg_dims(const hil_call *call, int index, int rank) {
  if (arg_value(call, index)->kind == HIL_KIND_INT) return DIM(arg_dim(call, index, rank));
  hil_call list = arg_list(call, index);
  dim_set dims = 0;
  for (int item = 0; item < (int)list.count; item++) {
    int dim = arg_dim(&list, item, rank);
    HIL_REQUIRE(!(dims & DIM(dim)), "dimension %d is named twice", dim);
    dims |= DIM(dim);
  }
  return dims;
}

view arg_permuted(const hil_call *call, int index, const view *v) {
  hil_call list = arg_list(call, index);
  require_count(&list, v->rank);
  arg_dims(call, index, v->rank);
  int order[HIL_MAX_RANK] = {0};
  for (int dim = 0; dim < v->rank; dim++) order[dim] = arg_dim(&list, dim, v->rank);
  return view_permute(v, order);
}

view arg_output(const hil_call *call, int index, const view *shape) {
  hil_tensor *tensor = arg_raw_tensor(call, index), resized = *tensor;
  require_writable(tensor);
  HIL_REQUIRE(tensor->rank == shape->rank, "the output has rank %d, but the result has rank %d",
              tensor->rank, shape->rank);
  for (int dim = 0; dim < shape->rank; dim++) resized.sizes[dim] = shape->sizes[dim];
  size_t bytes = tensor_bytes(&resized);
  HIL_REQUIRE(bytes <= tensor->capacity, "the result needs %zu bytes, but the output has %zu",
              bytes, tensor->capacity);
  *tensor = resized;
  return view_of(tensor);
}

view arg_result(const hil_call *call, int index, const view *shape) {
  require_count(call, index + 2);
  return arg_output(call, index, shape);
}

view arg_result_like(const hil_call *call, int index, const view *like) {
  arg_typed(call, index, like->dtype);
  return arg_result(call, index, like);
}

void copy_to_result(const hil_call *call, int index, const view *from) {
  view out = arg_result_like(call, index, from);
  copy_view(&out, from);
}

void pad_to_result(const hil_call *call, int index, const view *from, const int *before,
                   const int *after, const view *value) {
  view shape = *from;
  for (int dim = 0; dim < from->rank; dim++)
    shape.sizes[dim] = checked_size((int64_t)from->sizes[dim] + before[dim] + after[dim]);
  view out = arg_result_like(call, index, &shape), kept = *from;
  copy_view(&out, value);
  for (int dim = 0; dim < from->rank; dim++) {
    int64_t cropped = before[dim] < 0 ? -before[dim] : 0;
    int64_t length = from->sizes[dim] - cropped + (after[dim] < 0 ? after[dim] : 0);
    kept = view_slice(&kept, dim, cropped, length, 1);
    out = view_slice(&out, dim, before[dim] + cropped, length, 1);
  }
  copy_view(&out, &kept);
}
