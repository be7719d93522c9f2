// Pooling and upsampling.
#include "../loops/map.h"
#include "../loops/reduce.h"
#include "../loops/window.h"

// An image may come without its batch dimension.
static view arg_image(const hil_call *call, int index) {
  view image = arg_tensor(call, index);
  if (image.rank == 3) return view_unsqueeze(&image, 0);
  require_rank(&image, 4);
  return image;
}

static view arg_image_output(const hil_call *call, int index, const view *shape) {
  view stored = view_squeeze(shape, arg_tensor(call, 0).rank == 3 ? DIM(0) : 0);
  arg_typed(call, index, shape->dtype);
  view out = arg_output(call, index, &stored);
  return out.rank == 3 ? view_unsqueeze(&out, 0) : out;
}

// The position in an image's side of one of its elements, given the side's stride.
static int coordinate(const view *image, int dim, int at) {
  return at / image->strides[dim] % image->sizes[dim];
}

KERNEL(aten__max_pool2d_with_indices_out) {
  require_count(call, 9);
  window win = arg_pool(call);
  win.dilation = arg_pair(call, 4, win.dilation);
  win.ceil_mode = arg_bool(call, 5);
  view in = arg_image(call, 0), shape = window_shape(&win, &in);
  view out = arg_image_output(call, 6, &shape);
  shape.dtype = HIL_INT64;
  view positions = arg_image_output(call, 7, &shape);
  WALK(w, &out, &positions) {
    view patch = window_patch(&win, &in, w.index, NULL);
    int at = lane_extreme(&patch, true).at;
    copy_element(&out, w.at[0], &in, at);
    store_int(&positions, w.at[1], coordinate(&in, 2, at) * in.sizes[3] + coordinate(&in, 3, at));
  }
}

// A window's length with the padding, but without the overhang that ceil_mode adds.
static int padded_length(int position, int kernel, int stride, int padding, int size) {
  return (int)int_min(kernel, size + 2 * padding - position * stride);
}

KERNEL(aten__avg_pool2d_out) {
  require_count(call, 9);
  window win = arg_pool(call);
  win.ceil_mode = arg_bool(call, 4);
  view in = arg_image(call, 0), shape = window_shape(&win, &in);
  require_floating(&in);
  view out = arg_image_output(call, 7, &shape);
  bool count_padding = arg_bool(call, 5);
  WALK(w, &out) {
    view patch = window_patch(&win, &in, w.index, NULL);
    double divisor = view_count(&patch);
    if (arg_given(call, 6))
      divisor = arg_real(call, 6);
    else if (count_padding)
      divisor = (double)padded_length(w.index[2], win.kernel.height, win.stride.height,
                                      win.padding.height, in.sizes[2]) *
                padded_length(w.index[3], win.kernel.width, win.stride.width, win.padding.width,
                              in.sizes[3]);
    store_real(&out, w.at[0], lane_sum(&patch) / divisor);
  }
}

// The plane of one batch and channel.
static view plane_at(const view *in, const int *index) {
  return view_inner(in, DIM(2) | DIM(3), view_at(in, (const int[]){index[0], index[1], 0, 0}));
}

KERNEL(aten___adaptive_avg_pool2d_out) {
  require_count(call, 4);
  view in = arg_image(call, 0), shape = in;
  require_floating(&in);
  pair size = arg_pair(call, 1, (pair){0, 0});
  shape.sizes[2] = size.height;
  shape.sizes[3] = size.width;
  view out = arg_image_output(call, 2, &shape);
  WALK(w, &out) {
    view patch = plane_at(&in, w.index);
    for (int dim = 2; dim < 4; dim++) {
      int64_t scaled = (int64_t)w.index[dim] * in.sizes[dim], start = scaled / out.sizes[dim];
      int64_t end = (scaled + in.sizes[dim] + out.sizes[dim] - 1) / out.sizes[dim];
      patch = view_slice(&patch, dim, start, end - start, 1);
    }
    store_real(&out, w.at[0], lane_sum(&patch) / view_count(&patch));
  }
}

typedef struct {
  view in, out;
  double steps[2]; // Input pixels for each output pixel, down and across.
} resampling;

// The output's size is argument 1, or else follows from the scale factors.
static resampling arg_resampling(const hil_call *call, int factors) {
  resampling r = {.in = arg_tensor(call, 0)};
  require_rank(&r.in, 4);
  bool sized = arg_given(call, 1);
  hil_call list = arg_list(call, sized ? 1 : factors);
  require_count(&list, 2);
  view shape = r.in;
  for (int side = 0; side < 2; side++) {
    int size = r.in.sizes[2 + side];
    double given = arg_real(&list, side);
    HIL_REQUIRE(size > 0 && given > 0, "cannot resample size %d by or to %g", size, given);
    shape.sizes[2 + side] = checked_size(truncate_real(sized ? given : size * given));
    r.steps[side] = (sized ? size : 1) / given;
  }
  r.out = arg_result_like(call, factors + 1, &shape);
  return r;
}

KERNEL(aten__upsample_nearest2d_vec_out) {
  resampling r = arg_resampling(call, 2);
  // torch ignores the scale factor of a side that keeps or doubles its size.
  for (int side = 0; side < 2; side++) {
    if (r.out.sizes[2 + side] == r.in.sizes[2 + side]) r.steps[side] = 1;
    if (r.out.sizes[2 + side] / 2.0 == r.in.sizes[2 + side]) r.steps[side] = 0.5;
  }
  WALK(w, &r.out) {
    int index[] = {w.index[0], w.index[1], 0, 0};
    for (int dim = 2; dim < 4; dim++) {
      // In float32, as in torch: the rounding decides which pixel is nearest.
      float source = (float)w.index[dim] * (float)r.steps[dim - 2];
      index[dim] = (int)int_min(truncate_real(source), r.in.sizes[dim] - 1);
    }
    copy_element(&r.out, w.at[0], &r.in, view_at(&r.in, index));
  }
}

KERNEL(aten__upsample_bilinear2d_vec_out) {
  resampling r = arg_resampling(call, 3);
  require_floating(&r.in);
  bool align_corners = arg_bool(call, 2);
  WALK(w, &r.out) {
    int at = plane_at(&r.in, w.index).offset, next[2];
    double share[2];
    for (int side = 0, dim = 2; side < 2; side++, dim++) {
      int last = r.in.sizes[dim] - 1, out_last = r.out.sizes[dim] - 1;
      double source = real_max((w.index[dim] + 0.5) * r.steps[side] - 0.5, 0);
      if (align_corners || last == out_last)
        source = out_last ? (double)w.index[dim] * last / out_last : 0;
      int before = (int)int_min(truncate_real(source), last);
      at += before * r.in.strides[dim];
      next[side] = before < last ? r.in.strides[dim] : 0;
      share[side] = source - before;
    }
    double rows[2];
    for (int k = 0; k < 2; k++) {
      int left = at + k * next[0];
      rows[k] =
          (1 - share[1]) * load_real(&r.in, left) + share[1] * load_real(&r.in, left + next[1]);
    }
    store_real(&r.out, w.at[0], (1 - share[0]) * rows[0] + share[0] * rows[1]);
  }
}
