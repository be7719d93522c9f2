// Operators that take positions from a tensor. Each position is checked as it is read.
#include "../loops/map.h"

static view arg_positions(const hil_call *call, int index) {
  view v = arg_tensor(call, index);
  HIL_REQUIRE(v.dtype == HIL_INT64 || v.dtype == HIL_INT32,
              "indices must be int64 or int32, not %s", dtype_name(v.dtype));
  return v;
}

static int load_position(const view *positions, int at, int size, bool from_end) {
  int64_t position = load_int(positions, at);
  HIL_REQUIRE(from_end || position >= 0, "index %lld is negative", (long long)position);
  return checked_index(position, size, "index");
}

static void put_element(const view *to, int to_at, const view *from, int from_at, bool add) {
  if (!add)
    copy_element(to, to_at, from, from_at);
  else if (is_floating(to->dtype))
    store_real(to, to_at, load_real(to, to_at) + load_real(from, from_at));
  else
    store_int(to, to_at, int_add(load_int(to, to_at), load_int(from, from_at)));
}

// NumPy's advanced indexing: `indices` has a tensor or None for each of the first dimensions.
typedef struct {
  view rest;      // In the result's shape, with stride 0 in the dimensions that the indices give.
  dim_set picked; // Those dimensions.
  int first_picked;
  view picks; // The shape that the indices broadcast to.
} selection;

static selection select_by(const view *source, const hil_call *indices) {
  HIL_REQUIRE(indices->count <= source->rank, "too many indices for rank %d", source->rank);
  selection s = {.first_picked = -1};
  dim_set indexed = 0;
  for (int dim = 0; dim < (int)indices->count; dim++) {
    if (!arg_given(indices, dim)) continue;
    view positions = arg_positions(indices, dim);
    broadcast_shape(&s.picks, &positions);
    // Indices that do not stand side by side put their dimensions first.
    if (!indexed)
      s.first_picked = dim;
    else if (!(indexed & DIM(dim - 1)))
      s.first_picked = 0;
    indexed |= DIM(dim);
  }
  HIL_REQUIRE(indexed, "no index is a tensor");
  view others = view_outer(source, indexed);
  s.rest = view_squeeze(&others, indexed);
  for (int dim = 0; dim < s.picks.rank; dim++) {
    s.rest = view_unsqueeze(&s.rest, s.first_picked + dim);
    s.rest.sizes[s.first_picked + dim] = s.picks.sizes[dim];
    s.picked |= DIM(s.first_picked + dim);
  }
  return s;
}

typedef enum { TAKE, TAKE_FROM_START, PUT, ACCUMULATE } transfer;

// Moves elements between the selection in `source` and `dense`, which has its shape.
static void move_selected(const view *source, const hil_call *indices, const selection *s,
                          const view *dense, transfer how) {
  view starts = view_outer(dense, ~s->picked);
  WALK(pick, &starts) {
    int at = source->offset;
    for (int dim = 0; dim < (int)indices->count; dim++) {
      if (!arg_given(indices, dim)) continue;
      view positions = arg_positions(indices, dim);
      positions = view_broadcast(&positions, &s->picks);
      int position_at = view_at(&positions, pick.index + s->first_picked);
      at += source->strides[dim] *
            load_position(&positions, position_at, source->sizes[dim], how != TAKE_FROM_START);
    }
    view scattered = view_inner(&s->rest, ~s->picked, at);
    view packed = view_inner(dense, ~s->picked, pick.at[0]);
    const view *to = how >= PUT ? &scattered : &packed, *from = how >= PUT ? &packed : &scattered;
    WALK(w, to, from) put_element(to, w.at[0], from, w.at[1], how == ACCUMULATE);
  }
}

static void take(const hil_call *call, const hil_call *indices, int result, transfer how) {
  view in = arg_tensor(call, 0);
  selection s = select_by(&in, indices);
  view out = arg_result_like(call, result, &s.rest);
  move_selected(&in, indices, &s, &out, how);
}

KERNEL(aten__index_Tensor_out) {
  hil_call indices = arg_list(call, 1);
  take(call, &indices, 2, TAKE);
}

KERNEL(aten__embedding_out) {
  hil_value *positions = arg_value(call, 1);
  take(call, &(hil_call){&positions, 1}, 5, TAKE_FROM_START);
}

KERNEL(aten__index_select_out) {
  view in = arg_tensor(call, 0), shape = in, positions = arg_positions(call, 2);
  int dim = arg_dim(call, 1, in.rank), count = view_count(&positions);
  positions = arg_vector(call, 2, count);
  shape.sizes[dim] = count;
  view out = arg_result_like(call, 3, &shape);
  if (in.rank == 0) in = view_unsqueeze(&in, 0), out = view_unsqueeze(&out, 0);
  for (int k = 0; k < count; k++) {
    view to = view_select(&out, dim, k);
    view from = view_select(&in, dim, load_position(&positions, k, in.sizes[dim], false));
    copy_view(&to, &from);
  }
}

static void put(const hil_call *call, const view *out) {
  hil_call indices = arg_list(call, 1);
  selection s = select_by(out, &indices);
  view values = arg_typed(call, 2, out->dtype);
  while (values.rank > s.rest.rank && values.sizes[0] == 1) values = view_select(&values, 0, 0);
  values = view_broadcast(&values, &s.rest);
  move_selected(out, &indices, &s, &values, arg_bool(call, 3) ? ACCUMULATE : PUT);
}

KERNEL(aten__index_put_out) {
  view in = arg_tensor(call, 0), out = arg_result_like(call, 4, &in);
  copy_view(&out, &in);
  put(call, &out);
}

KERNEL(aten__index_put_) {
  require_count(call, 5);
  view self = arg_tensor(call, 0), out = arg_output(call, 0, &self);
  put(call, &out);
  *arg_value(call, 4) = *arg_value(call, 0);
}

// The corner of `v` that has the shape of `positions`, but stands still along `dims`.
static view corner(const view *v, const view *positions, dim_set dims) {
  require_rank(v, positions->rank);
  view part = view_outer(v, dims);
  for (int dim = 0; dim < v->rank; dim++)
    if (!(dims & DIM(dim))) part = view_slice(&part, dim, 0, positions->sizes[dim], 1);
  return view_broadcast(&part, positions);
}

static int step_along(const view *v, int dim, const view *positions, int at) {
  return v->strides[dim] * load_position(positions, at, v->rank ? v->sizes[dim] : 1, false);
}

KERNEL(aten__gather_out) {
  view in = arg_tensor(call, 0), positions = arg_positions(call, 2);
  int dim = arg_dim(call, 1, in.rank);
  view starts = corner(&in, &positions, DIM(dim)), out = arg_result_like(call, 4, &starts);
  WALK(w, &out, &starts, &positions) {
    copy_element(&out, w.at[0], &in, w.at[1] + step_along(&in, dim, &positions, w.at[2]));
  }
}

static void scatter(const hil_call *call, bool add) {
  view in = arg_tensor(call, 0), positions = arg_positions(call, 2), from = arg_operand(call, 3);
  int dim = arg_dim(call, 1, in.rank);
  from = from.rank ? corner(&from, &positions, 0) : view_broadcast(&from, &positions);
  view out = arg_result_like(call, 4, &in), starts = corner(&out, &positions, DIM(dim));
  copy_view(&out, &in);
  WALK(w, &starts, &from, &positions) {
    put_element(&out, w.at[0] + step_along(&out, dim, &positions, w.at[2]), &from, w.at[1], add);
  }
}

KERNEL(aten__scatter_src_out) { scatter(call, false); }
KERNEL(aten__scatter_value_out) { scatter(call, false); }
KERNEL(aten__scatter_add_out) { scatter(call, true); }
