// Operators that copy one view of their input, and those that make a tensor from nothing.
#include "../loops/map.h"

static void convert(const hil_call *call, int result) {
  view in = arg_tensor(call, 0), out = arg_result(call, result, &in);
  copy_view(&out, &in);
}

// The output already has the dtype and the dim order that the arguments ask for.
KERNEL(aten__alias_copy_out) { convert(call, 1); }
KERNEL(aten__detach_copy_out) { convert(call, 1); }
KERNEL(aten__lift_fresh_copy_out) { convert(call, 1); }
KERNEL(aten__clone_out) { convert(call, 2); }
KERNEL(aten___to_copy_out) { convert(call, 3); }
KERNEL(dim_order_ops___to_dim_order_copy_out) { convert(call, 3); }
KERNEL(dim_order_ops___clone_dim_order_out) { convert(call, 3); }

KERNEL(aten__copy_out) {
  view self = arg_tensor(call, 0), from = arg_tensor(call, 1),
       out = arg_result_like(call, 3, &self);
  copy_view(&out, &from);
}

KERNEL(aten__copy_) {
  require_count(call, 4);
  view self = arg_tensor(call, 0), from = arg_tensor(call, 1), out = arg_output(call, 0, &self);
  copy_view(&out, &from);
  *arg_value(call, 3) = *arg_value(call, 0);
}

// Pairs the elements of two shapes in row-major order.
static void copy_in_order(const view *to, const view *from) {
  walk source = {.views = {from}};
  WALK(w, to) {
    if (walk_next(&source)) copy_element(to, w.at[0], from, source.at[0]);
  }
}

KERNEL(aten__view_copy_out) {
  view in = arg_tensor(call, 0), shape = arg_reshape(call, 1, &in);
  view out = arg_result_like(call, 2, &shape);
  copy_in_order(&out, &in);
}

KERNEL(aten__permute_copy_out) {
  view in = arg_tensor(call, 0), from = arg_permuted(call, 1, &in);
  copy_to_result(call, 2, &from);
}

KERNEL(aten__transpose_copy_int_out) {
  view in = arg_tensor(call, 0);
  view from = view_transpose(&in, arg_dim(call, 1, in.rank), arg_dim(call, 2, in.rank));
  copy_to_result(call, 3, &from);
}

KERNEL(aten__t_copy_out) {
  view from = arg_tensor(call, 0);
  if (from.rank > 1) {
    require_rank(&from, 2);
    from = view_transpose(&from, 0, 1);
  }
  copy_to_result(call, 1, &from);
}

static void squeeze(const hil_call *call) {
  view in = arg_tensor(call, 0), from = view_squeeze(&in, arg_dims(call, 1, in.rank));
  copy_to_result(call, 2, &from);
}

KERNEL(aten__squeeze_copy_dim_out) { squeeze(call); }
KERNEL(aten__squeeze_copy_dims_out) { squeeze(call); }

KERNEL(aten__unsqueeze_copy_out) {
  view in = arg_tensor(call, 0), from = view_unsqueeze(&in, arg_dim(call, 1, in.rank + 1));
  copy_to_result(call, 2, &from);
}

KERNEL(aten__expand_copy_out) {
  view in = arg_tensor(call, 0);
  hil_call sizes = arg_list(call, 1);
  while (in.rank < sizes.count) in = view_unsqueeze(&in, 0);
  view shape = in;
  for (int dim = 0; dim < in.rank; dim++)
    if (arg_int(&sizes, dim) != -1) shape.sizes[dim] = checked_size(arg_int(&sizes, dim));
  view from = view_broadcast(&in, &shape);
  copy_to_result(call, 3, &from);
}

// The strides count in the input's memory, whatever its own shape.
KERNEL(aten__as_strided_copy_out) {
  view from = arg_tensor(call, 0);
  hil_call sizes = arg_list(call, 1), strides = arg_list(call, 2);
  int available = view_count(&from);
  from.offset = arg_given(call, 3) ? arg_int_in(call, 3, 0, available) : 0;
  from.rank = checked_index(sizes.count, HIL_MAX_RANK + 1, "rank");
  int64_t last = from.offset;
  for (int dim = 0; dim < from.rank; dim++) {
    from.sizes[dim] = checked_size(arg_int(&sizes, dim));
    from.strides[dim] = arg_int_in(&strides, dim, 0, MAX_ELEMENTS);
    if (from.sizes[dim] > 1) last += (int64_t)(from.sizes[dim] - 1) * from.strides[dim];
    if (last > MAX_ELEMENTS) last = MAX_ELEMENTS;
  }
  view out = arg_result(call, 4, &from);
  if (view_count(&out)) checked_index(last, available, "element");
  copy_view(&out, &from);
}

KERNEL(aten__flip_out) {
  view from = arg_tensor(call, 0);
  dim_set dims = arg_dims(call, 1, from.rank);
  for (int dim = 0; dim < from.rank; dim++) {
    if (!(dims & DIM(dim)) || !from.sizes[dim]) continue;
    from.offset += (from.sizes[dim] - 1) * from.strides[dim];
    from.strides[dim] *= -1;
  }
  copy_to_result(call, 2, &from);
}

KERNEL(aten__unfold_copy_out) {
  view in = arg_tensor(call, 0);
  int dim = checked_index(arg_int(call, 1), in.rank, "dimension");
  int size = arg_int_in(call, 2, 0, in.sizes[dim]), step = arg_int_in(call, 3, 1, MAX_ELEMENTS);
  int count = (in.sizes[dim] - size) / step + 1;
  view from = view_unsqueeze(&in, in.rank);
  from.sizes[in.rank] = size;
  from.strides[in.rank] = in.strides[dim];
  from.sizes[dim] = count;
  from.strides[dim] *= count > 1 ? step : 0;
  copy_to_result(call, 4, &from);
}

// Splits a dimension in two, of which the second has `inner` elements.
static view split_dim(const view *v, int dim, int inner) {
  HIL_REQUIRE(v->sizes[dim] % inner == 0, "size %d is no multiple of %d", v->sizes[dim], inner);
  view result = view_unsqueeze(v, dim);
  result.sizes[dim] = v->sizes[dim] / inner;
  result.sizes[dim + 1] = inner;
  result.strides[dim] = result.sizes[dim] ? v->strides[dim] * inner : 0;
  return result;
}

// Both shuffles pair the row-major order of a flat image with this view of the deep one:
// (C * r * r, H, W) as (C, H, r, W, r).
static view pixel_blocks(const view *deep, int channel, int factor) {
  view blocks = split_dim(deep, channel, factor);
  blocks = split_dim(&blocks, channel, factor);
  blocks = view_transpose(&blocks, channel + 1, channel + 3);
  blocks = view_transpose(&blocks, channel + 2, channel + 3);
  return view_transpose(&blocks, channel + 3, channel + 4);
}

KERNEL(aten__pixel_shuffle_out) {
  view in = arg_tensor(call, 0), shape = in;
  int channel = checked_index(-3, in.rank, "dimension"), factor = arg_int_in(call, 1, 1, INT16_MAX);
  view blocks = pixel_blocks(&in, channel, factor);
  shape.sizes[channel] = blocks.sizes[channel];
  for (int dim = channel + 1; dim < in.rank; dim++)
    shape.sizes[dim] = checked_size((int64_t)in.sizes[dim] * factor);
  view out = arg_result_like(call, 2, &shape);
  copy_in_order(&out, &blocks);
}

KERNEL(aten__pixel_unshuffle_out) {
  view in = arg_tensor(call, 0), shape = in;
  int channel = checked_index(-3, in.rank, "dimension"), factor = arg_int_in(call, 1, 1, INT16_MAX);
  shape.sizes[channel] = checked_size((int64_t)in.sizes[channel] * factor * factor);
  for (int dim = channel + 1; dim < in.rank; dim++)
    shape.sizes[dim] = split_dim(&in, dim, factor).sizes[dim];
  view out = arg_result_like(call, 2, &shape), blocks = pixel_blocks(&out, channel, factor);
  copy_in_order(&blocks, &in);
}

static void fill(const hil_call *call, view shape, int value, int result) {
  view from = arg_operand(call, value), out = arg_result(call, result, &shape);
  copy_view(&out, &from);
}

KERNEL(aten__full_out) { fill(call, arg_shape(call, 0), 1, 2); }
KERNEL(aten__full_like_out) { fill(call, arg_tensor(call, 0), 1, 3); }
KERNEL(aten__fill_Scalar_out) { fill(call, arg_tensor(call, 0), 1, 2); }
KERNEL(aten__fill_Tensor_out) { fill(call, arg_tensor(call, 0), 1, 2); }
KERNEL(aten__scalar_tensor_out) { fill(call, (view){0}, 0, 1); }

static void fill_shape(const hil_call *call, int value, int result) {
  view shape = arg_shape(call, 0), out = arg_result(call, result, &shape);
  fill_int(&out, value);
}

KERNEL(aten__zeros_out) { fill_shape(call, 0, 1); }
KERNEL(aten__ones_out) { fill_shape(call, 1, 1); }
KERNEL(aten__empty_out) { fill_shape(call, 0, 2); }
KERNEL(dim_order_ops___empty_dim_order_out) { fill_shape(call, 0, 2); }

static void arange(const hil_call *call, view start, view end, view step, int result) {
  require_rank(&start, 0);
  require_rank(&end, 0);
  require_rank(&step, 0);
  double first = load_real(&start, 0), stride = load_real(&step, 0);
  int64_t int_first = load_int(&start, 0), int_stride = load_int(&step, 0);
  bool whole = !is_floating(start.dtype) && !is_floating(end.dtype) && !is_floating(step.dtype);
  int64_t count =
      whole ? int_sub(0, int_floor_divide(int_sub(int_first, load_int(&end, 0)), int_stride))
            : truncate_real(ceil((load_real(&end, 0) - first) / stride));
  view out = arg_result(call, result, &(view){.rank = 1, .sizes = {checked_size(count)}});
  for (int k = 0; k < out.sizes[0]; k++) {
    if (is_floating(out.dtype))
      store_real(&out, k, first + k * stride);
    else
      store_int(&out, k, int_add(int_first, int_mul(k, int_stride)));
  }
}

KERNEL(aten__arange_out) {
  int64_t start = 0, step = 1;
  arange(call, (view){.data = &start, .dtype = HIL_INT64}, arg_operand(call, 0),
         (view){.data = &step, .dtype = HIL_INT64}, 1);
}

KERNEL(aten__arange_start_out) {
  arange(call, arg_operand(call, 0), arg_operand(call, 1), arg_operand(call, 2), 3);
}
