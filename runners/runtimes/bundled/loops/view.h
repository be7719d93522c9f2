// Strided views of tensors, and the loop that visits their elements.
//
// Kernels work on views, never on a hil_tensor. A view is a snapshot that lies inside its buffer,
// and stays so when a damaged program names one tensor as both an input and a resized output.
#pragma once

#include "../names.h"
#include "hil/log.h"
#include "hil/value.h"

// Keeps every stride and offset well inside an int.
#define MAX_ELEMENTS (1 << 30)

typedef struct {
  void *data;
  int offset; // In elements, as the strides are.
  int sizes[HIL_MAX_RANK];
  int strides[HIL_MAX_RANK];
  uint8_t rank;
  uint8_t dtype;
} view;

// A set of dimensions, one bit each.
typedef unsigned dim_set;
#define DIM(dim) (1u << (dim))
#define ALL_DIMS (DIM(HIL_MAX_RANK) - 1)

static inline bool is_floating(int dtype) { return dtype >= HIL_HALF && dtype <= HIL_DOUBLE; }
const char *dtype_name(int dtype);
size_t dtype_size(int dtype); // Refuses a dtype that the runtime lacks.

// The value that a tensor of that dtype would hold.
double round_real(int dtype, double value);
int64_t wrap_int(int dtype, int64_t value);
int64_t truncate_real(double value);

// `at` counts elements from `data`. Each converts as torch's `to` does.
double load_real(const view *from, int at);
int64_t load_int(const view *from, int at);
void store_real(const view *to, int at, double value);
void store_int(const view *to, int at, int64_t value);
void copy_element(const view *to, int to_at, const view *from, int from_at);

int checked_size(int64_t size);
// Counts a negative value from the end. `what` names it if it is out of range.
int checked_index(int64_t index, int count, const char *what);
// As torch, takes 0 and -1 for a 0-d tensor.
int checked_dim(int64_t dim, int rank);
size_t tensor_bytes(const hil_tensor *tensor);

view view_of(const hil_tensor *tensor);
int view_count(const view *v);
int view_at(const view *v, const int *index);
void require_rank(const view *v, int rank);
void require_dtype(const view *v, int dtype);
void require_floating(const view *v);
void require_same_shape(const view *a, const view *b);

// Grows `shape` to what it and `other` broadcast to.
void broadcast_shape(view *shape, const view *other);
view view_broadcast(const view *v, const view *shape);
view view_slice(const view *v, int dim, int64_t start, int64_t length, int64_t step);
view view_select(const view *v, int dim, int index);
view view_unsqueeze(const view *v, int dim);
view view_squeeze(const view *v, dim_set dims);
view view_permute(const view *v, const int *order);
view view_transpose(const view *v, int first, int second);
// The two halves of a nested loop: `dims` cut to one element, and `dims` alone from `at` on.
view view_outer(const view *v, dim_set dims);
view view_inner(const view *v, dim_set dims, int at);

#define WALK_VIEWS 5

typedef struct {
  const view *views[WALK_VIEWS];
  int at[WALK_VIEWS];
  int index[HIL_MAX_RANK];
  bool started;
} walk;

// Visits views of one shape together, in row-major order whatever their strides.
#define WALK(name, ...) for (walk name = {.views = {__VA_ARGS__}}; walk_next(&name);)
bool walk_next(walk *w);

// Broadcasts and converts.
void copy_view(const view *to, const view *from);
void fill_int(const view *to, int64_t value);
