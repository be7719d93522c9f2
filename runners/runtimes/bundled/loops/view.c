#include "view.h"

int checked_size(int64_t size) {
  HIL_REQUIRE(size >= 0 && size <= MAX_ELEMENTS, "size %lld is out of range", (long long)size);
  return (int)size;
}

int checked_index(int64_t index, int count, const char *what) {
  HIL_REQUIRE(index >= -count && index < count, "%s %lld is out of range for %d", what,
              (long long)index, count);
  return (int)(index < 0 ? index + count : index);
}

int checked_dim(int64_t dim, int rank) { return checked_index(dim, rank ? rank : 1, "dimension"); }

size_t tensor_bytes(const hil_tensor *tensor) {
  // The limit holds for an empty tensor too, since its other sizes still make strides.
  int bytes = (int)dtype_size(tensor->dtype);
  bool empty = false;
  for (int dim = 0; dim < tensor->rank; dim++) {
    int size = checked_size(tensor->sizes[dim]);
    if (size) bytes = checked_size((int64_t)bytes * size);
    empty |= size == 0;
  }
  return empty ? 0 : (size_t)bytes;
}

view view_of(const hil_tensor *tensor) {
  dtype_size(tensor->dtype);
  view v = {.data = tensor->data, .rank = tensor->rank, .dtype = tensor->dtype};
  for (int place = v.rank - 1, stride = 1; place >= 0; place--) {
    int dim = tensor->dim_order[place];
    v.sizes[dim] = tensor->sizes[dim];
    v.strides[dim] = stride;
    if (v.sizes[dim]) stride *= v.sizes[dim];
  }
  return v;
}

int view_count(const view *v) {
  int count = 1;
  for (int dim = 0; dim < v->rank; dim++) count = checked_size((int64_t)count * v->sizes[dim]);
  return count;
}

int view_at(const view *v, const int *index) {
  int at = v->offset;
  for (int dim = 0; dim < v->rank; dim++) at += index[dim] * v->strides[dim];
  return at;
}

void require_rank(const view *v, int rank) {
  HIL_REQUIRE(v->rank == rank, "expected a tensor of rank %d, got rank %d", rank, v->rank);
}

void require_dtype(const view *v, int dtype) {
  HIL_REQUIRE(v->dtype == dtype, "expected a tensor of %s, got %s", dtype_name(dtype),
              dtype_name(v->dtype));
}

void require_floating(const view *v) {
  HIL_REQUIRE(is_floating(v->dtype), "expected a floating-point tensor, got %s",
              dtype_name(v->dtype));
}

static void require_size(int dim, int size, int expected) {
  HIL_REQUIRE(size == expected, "sizes %d and %d do not match in dimension %d", size, expected,
              dim);
}

void require_same_shape(const view *a, const view *b) {
  require_rank(a, b->rank);
  for (int dim = 0; dim < a->rank; dim++) require_size(dim, a->sizes[dim], b->sizes[dim]);
}

void broadcast_shape(view *shape, const view *other) {
  while (shape->rank < other->rank) *shape = view_unsqueeze(shape, 0);
  int *sizes = shape->sizes + shape->rank - other->rank;
  for (int dim = 0; dim < other->rank; dim++) {
    if (sizes[dim] == 1) sizes[dim] = other->sizes[dim];
    if (other->sizes[dim] != 1) require_size(dim, other->sizes[dim], sizes[dim]);
  }
}

view view_broadcast(const view *v, const view *shape) {
  view result = *v;
  while (result.rank < shape->rank) result = view_unsqueeze(&result, 0);
  for (int dim = 0; dim < shape->rank; dim++) {
    if (result.sizes[dim] != 1) continue;
    result.sizes[dim] = shape->sizes[dim];
    result.strides[dim] = 0;
  }
  require_same_shape(&result, shape);
  return result;
}

view view_slice(const view *v, int dim, int64_t start, int64_t length, int64_t step) {
  HIL_REQUIRE(dim < v->rank, "a tensor of rank %d has no dimension %d", v->rank, dim);
  view result = *v;
  result.sizes[dim] = checked_size(length);
  if (length == 0) return result;
  if (length == 1) step = 1;
  HIL_REQUIRE(checked_size(start) + (length - 1) * checked_size(step) < v->sizes[dim],
              "%d elements from %d on do not fit in size %d", (int)length, (int)start,
              v->sizes[dim]);
  result.offset += (int)start * v->strides[dim];
  result.strides[dim] *= (int)step;
  return result;
}

view view_select(const view *v, int dim, int index) {
  view slice = view_slice(v, dim, index, 1, 1);
  return view_squeeze(&slice, DIM(dim));
}

view view_unsqueeze(const view *v, int dim) {
  HIL_REQUIRE(v->rank < HIL_MAX_RANK, "the rank would be over %d", HIL_MAX_RANK);
  view result = *v;
  for (int later = result.rank++; later > dim; later--) {
    result.sizes[later] = v->sizes[later - 1];
    result.strides[later] = v->strides[later - 1];
  }
  result.sizes[dim] = 1;
  result.strides[dim] = 0;
  return result;
}

view view_squeeze(const view *v, dim_set dims) {
  view result = {.data = v->data, .offset = v->offset, .dtype = v->dtype};
  for (int dim = 0; dim < v->rank; dim++) {
    if (dims & DIM(dim) && v->sizes[dim] == 1) continue;
    result.sizes[result.rank] = v->sizes[dim];
    result.strides[result.rank++] = v->strides[dim];
  }
  return result;
}

view view_permute(const view *v, const int *order) {
  view result = *v;
  for (int dim = 0; dim < v->rank; dim++) {
    result.sizes[dim] = v->sizes[order[dim]];
    result.strides[dim] = v->strides[order[dim]];
  }
  return result;
}

view view_transpose(const view *v, int first, int second) {
  int order[HIL_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  order[first] = second;
  order[second] = first;
  return view_permute(v, order);
}

view view_outer(const view *v, dim_set dims) {
  view result = *v;
  for (int dim = 0; dim < v->rank; dim++)
    if (dims & DIM(dim)) result.sizes[dim] = 1;
  return result;
}

view view_inner(const view *v, dim_set dims, int at) {
  view result = view_outer(v, ~dims);
  result.offset = at;
  return result;
}

static bool walk_start(walk *w) {
  w->started = true;
  for (int k = 0; k < WALK_VIEWS && w->views[k]; k++) {
    if (k) require_same_shape(w->views[k], w->views[0]);
    w->at[k] = w->views[k]->offset;
  }
  return view_count(w->views[0]) > 0;
}

bool walk_next(walk *w) {
  if (!w->started) return walk_start(w);
  for (int dim = w->views[0]->rank - 1; dim >= 0; dim--) {
    bool more = w->index[dim] + 1 < w->views[0]->sizes[dim];
    int move = more ? 1 : -w->index[dim];
    w->index[dim] += move;
    for (int k = 0; k < WALK_VIEWS && w->views[k]; k++)
      w->at[k] += move * w->views[k]->strides[dim];
    if (more) return true;
  }
  return false;
}

void copy_view(const view *to, const view *from) {
  view source = view_broadcast(from, to);
  WALK(w, to, &source) copy_element(to, w.at[0], &source, w.at[1]);
}

void fill_int(const view *to, int64_t value) {
  copy_view(to, &(view){.data = &value, .dtype = HIL_INT64});
}
