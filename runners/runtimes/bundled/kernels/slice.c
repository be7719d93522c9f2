// Cutting, joining, padding and tiling.
#include "../loops/map.h"

static int64_t slice_bound(const hil_call *call, int index, int size, int fallback) {
  if (!arg_given(call, index)) return fallback;
  int64_t bound = arg_int(call, index);
  return bound < 0 ? int_max(bound + size, 0) : int_min(bound, size);
}

// Cuts by the arguments (dim, start, end, step).
static view arg_slice(const hil_call *call, int index, const view *v) {
  int dim = arg_dim(call, index, v->rank), size = v->sizes[dim];
  int64_t start = slice_bound(call, index + 1, size, 0),
          end = slice_bound(call, index + 2, size, size);
  int64_t step = arg_int(call, index + 3);
  HIL_REQUIRE(step > 0, "a slice's step must be positive");
  return view_slice(v, dim, start, end > start ? (end - start - 1) / step + 1 : 0, step);
}

// Cuts by the arguments (dim, index).
static view arg_select(const hil_call *call, int index, const view *v) {
  int dim = arg_dim(call, index, v->rank);
  return view_select(v, dim, checked_index(arg_int(call, index + 1), v->sizes[dim], "index"));
}

KERNEL(aten__slice_copy_Tensor_out) {
  view in = arg_tensor(call, 0), from = arg_slice(call, 1, &in);
  copy_to_result(call, 5, &from);
}

KERNEL(aten__select_copy_int_out) {
  view in = arg_tensor(call, 0), from = arg_select(call, 1, &in);
  copy_to_result(call, 3, &from);
}

KERNEL(aten__narrow_copy_out) {
  view in = arg_tensor(call, 0);
  int dim = arg_dim(call, 1, in.rank), start = arg_int_in(call, 2, -in.sizes[dim], in.sizes[dim]);
  view from = view_slice(&in, dim, start < 0 ? start + in.sizes[dim] : start, arg_int(call, 3), 1);
  copy_to_result(call, 4, &from);
}

static void replace_part(const hil_call *call, view (*cut)(const hil_call *, int, const view *),
                         int result) {
  view in = arg_tensor(call, 0), from = arg_tensor(call, 1);
  view out = arg_result_like(call, result, &in), part = cut(call, 2, &out);
  require_same_shape(&from, &part);
  copy_view(&out, &in);
  copy_view(&part, &from);
}

KERNEL(aten__slice_scatter_out) { replace_part(call, arg_slice, 6); }
KERNEL(aten__select_scatter_out) { replace_part(call, arg_select, 4); }

static void copy_to_item(const hil_call *outputs, int item, const view *from) {
  view out = arg_output(outputs, item, from);
  copy_view(&out, from);
}

static void split(const hil_call *call, bool listed) {
  require_count(call, 5);
  view in = arg_tensor(call, 0);
  hil_call outputs = arg_list(call, 3), lengths = listed ? arg_list(call, 1) : (hil_call){0};
  int dim = arg_dim(call, 2, in.rank), start = 0;
  for (int item = 0; item < (int)outputs.count; item++) {
    int64_t length =
        listed ? arg_int(&lengths, item) : int_min(arg_int(call, 1), in.sizes[dim] - start);
    view from = view_slice(&in, dim, start, length, 1);
    copy_to_item(&outputs, item, &from);
    start += (int)length;
  }
  HIL_REQUIRE(start == in.sizes[dim], "the parts cover %d of %d elements", start, in.sizes[dim]);
}

KERNEL(aten__split_copy_Tensor_out) { split(call, false); }
KERNEL(aten__split_with_sizes_copy_out) { split(call, true); }

KERNEL(aten__unbind_copy_int_out) {
  require_count(call, 4);
  view in = arg_tensor(call, 0);
  hil_call outputs = arg_list(call, 2);
  int dim = arg_dim(call, 1, in.rank);
  require_count(&outputs, in.sizes[dim]);
  for (int item = 0; item < in.sizes[dim]; item++) {
    view from = view_select(&in, dim, item);
    copy_to_item(&outputs, item, &from);
  }
}

// torch.cat skips an empty vector, whatever the rank of the other parts.
static bool is_empty_vector(const view *v) { return v->rank == 1 && v->sizes[0] == 0; }

KERNEL(aten__cat_out) {
  hil_call parts = arg_list(call, 0);
  view shape = arg_tensor(&parts, 0);
  int dim = arg_dim(call, 1, arg_tensor(call, 2).rank), total = 0;
  for (int item = 0; item < (int)parts.count; item++) {
    view part = arg_tensor(&parts, item);
    if (is_empty_vector(&part)) continue;
    shape = part;
    total = checked_size((int64_t)total + part.sizes[dim]);
  }
  shape.sizes[dim] = total;
  view out = arg_result(call, 2, &shape);
  for (int item = 0, start = 0; item < (int)parts.count; item++) {
    view part = arg_tensor(&parts, item);
    if (is_empty_vector(&part)) continue;
    view to = view_slice(&out, dim, start, part.sizes[dim], 1);
    require_same_shape(&part, &to);
    copy_view(&to, &part);
    start += part.sizes[dim];
  }
}

KERNEL(aten__stack_out) {
  hil_call parts = arg_list(call, 0);
  view first = arg_tensor(&parts, 0);
  int dim = arg_dim(call, 1, first.rank + 1);
  view shape = view_unsqueeze(&first, dim);
  shape.sizes[dim] = checked_size(parts.count);
  view out = arg_result(call, 2, &shape);
  for (int item = 0; item < (int)parts.count; item++) {
    view part = arg_tensor(&parts, item), to = view_select(&out, dim, item);
    require_same_shape(&part, &to);
    copy_view(&to, &part);
  }
}

typedef struct {
  int before[HIL_MAX_RANK], after[HIL_MAX_RANK];
} margins;

// torch lists the amounts in pairs, from the last dimension back.
static margins arg_margins(const hil_call *call, int rank) {
  hil_call amounts = arg_list(call, 1);
  margins m = {0};
  for (int item = 0; item < (int)amounts.count; item += 2) {
    int dim = checked_index(-1 - item / 2, rank, "padded dimension");
    m.before[dim] = arg_int_in(&amounts, item, -MAX_ELEMENTS / 2, MAX_ELEMENTS / 2);
    m.after[dim] = arg_int_in(&amounts, item + 1, -MAX_ELEMENTS / 2, MAX_ELEMENTS / 2);
  }
  return m;
}

KERNEL(aten__constant_pad_nd_out) {
  view in = arg_tensor(call, 0), value = arg_operand(call, 2);
  margins m = arg_margins(call, in.rank);
  pad_to_result(call, 3, &in, m.before, m.after, &value);
}

// Where a position beyond the input's ends reads from.
typedef int64_t (*edge_rule)(int position, int size);

static int64_t reflect(int position, int size) {
  return position < 0 ? -position : position < size ? position : 2 * (int64_t)(size - 1) - position;
}
static int64_t replicate(int position, int size) { return int_max(int_min(position, size - 1), 0); }
static int64_t wrap_around(int position, int size) {
  return position >= 0 && position < size ? position : int_remainder(position, size);
}

static void extend(const view *out, const view *in, const int *shifts, edge_rule edge) {
  WALK(w, out) {
    int index[HIL_MAX_RANK];
    for (int dim = 0; dim < in->rank; dim++) {
      int64_t source = edge(w.index[dim] - shifts[dim], in->sizes[dim]);
      HIL_REQUIRE(source >= 0 && source < in->sizes[dim], "the padding is too wide for size %d",
                  in->sizes[dim]);
      index[dim] = (int)source;
    }
    copy_element(out, w.at[0], in, view_at(in, index));
  }
}

static void pad_from_edge(const hil_call *call, int dims, edge_rule edge) {
  view in = arg_tensor(call, 0), shape = in;
  hil_call amounts = arg_list(call, 1);
  require_count(&amounts, 2 * dims);
  margins m = arg_margins(call, in.rank);
  for (int dim = 0; dim < in.rank; dim++)
    shape.sizes[dim] = checked_size((int64_t)in.sizes[dim] + m.before[dim] + m.after[dim]);
  view out = arg_result_like(call, 2, &shape);
  extend(&out, &in, m.before, edge);
}

KERNEL(aten__reflection_pad1d_out) { pad_from_edge(call, 1, reflect); }
KERNEL(aten__reflection_pad2d_out) { pad_from_edge(call, 2, reflect); }
KERNEL(aten__replication_pad1d_out) { pad_from_edge(call, 1, replicate); }
KERNEL(aten__replication_pad2d_out) { pad_from_edge(call, 2, replicate); }

KERNEL(aten__repeat_out) {
  view in = arg_tensor(call, 0), repeats = arg_shape(call, 1);
  while (in.rank < repeats.rank) in = view_unsqueeze(&in, 0);
  require_rank(&in, repeats.rank);
  view shape = in;
  for (int dim = 0; dim < in.rank; dim++)
    shape.sizes[dim] = checked_size((int64_t)in.sizes[dim] * repeats.sizes[dim]);
  view out = arg_result_like(call, 2, &shape);
  extend(&out, &in, (const int[HIL_MAX_RANK]){0}, wrap_around);
}

KERNEL(aten__tril_out) {
  view in = arg_tensor(call, 0), out = arg_result_like(call, 2, &in);
  int row = checked_index(-2, in.rank, "dimension");
  int64_t diagonal = arg_int(call, 1);
  WALK(w, &out, &in) {
    if (w.index[row + 1] - w.index[row] <= diagonal)
      copy_element(&out, w.at[0], &in, w.at[1]);
    else
      store_int(&out, w.at[0], 0);
  }
}
