// The Cortex-M convolutions, pools and matrix products. Sums wrap in 32 bits, so they are unsigned.
#include "../loops/map.h"
#include "../loops/quantize.h"
#include "../loops/reduce.h"
#include "../loops/window.h"

#include <string.h>

typedef enum { NCHW, NHWC } image_layout;

static const int from_nhwc[] = {0, 3, 1, 2}, to_nhwc[] = {0, 2, 3, 1};

static view arg_image(const hil_call *call, int index, image_layout layout) {
  view image = arg_typed(call, index, HIL_INT8);
  require_rank(&image, 4);
  return layout == NHWC ? view_permute(&image, from_nhwc) : image;
}

static view arg_image_result(const hil_call *call, int index, const view *shape,
                             image_layout layout) {
  view stored = layout == NHWC ? view_permute(shape, to_nhwc) : *shape;
  arg_result_like(call, index, &stored);
  return arg_image(call, index, layout);
}

static const int32_t *arg_int32s(const hil_call *call, int index, int count) {
  arg_typed(call, index, HIL_INT32);
  return arg_vector(call, index, count).data;
}

#define BLOCK_CHANNELS 64

// Channels that are summed together. `next` leads to the next one, and `step` along the depth.
typedef struct {
  int offset, x_next, w_next, x_step, w_step, depth, channels;
} block;

// Adds (x + offset) * w along the depth to each channel's sum. Inlined, its loops would run out of
// registers; vectorized, they would be slow on QEMU.
__attribute__((noinline, optimize("no-tree-vectorize"))) static void
accumulate(uint32_t *restrict sums, const int8_t *x, const int8_t *w, const block *shape) {
  const block b = *shape;
  int c = 0;
  if (b.depth == 1) {
    for (; c < b.channels; c++)
      sums[c] += (uint32_t)((x[c * b.x_next] + b.offset) * w[c * b.w_next]);
  } else if (b.x_next == 0 && b.x_step == 1 && b.w_step == 1) {
    // Four channels share each load of the input.
    for (; c + 4 <= b.channels; c += 4) {
      uint32_t s0 = sums[c], s1 = sums[c + 1], s2 = sums[c + 2], s3 = sums[c + 3];
      for (int k = 0; k < b.depth; k++) {
        uint32_t code = (uint32_t)(x[k] + b.offset);
        s0 += code * w[c * b.w_next + k], s1 += code * w[(c + 1) * b.w_next + k];
        s2 += code * w[(c + 2) * b.w_next + k], s3 += code * w[(c + 3) * b.w_next + k];
      }
      sums[c] = s0, sums[c + 1] = s1, sums[c + 2] = s2, sums[c + 3] = s3;
    }
  }
  for (; c < b.channels; c++)
    for (int k = 0; k < b.depth; k++)
      sums[c] +=
          (uint32_t)((x[c * b.x_next + k * b.x_step] + b.offset) * w[c * b.w_next + k * b.w_step]);
}

typedef enum { PLAIN, DEPTHWISE, TRANSPOSED } convolution_kind;

static void convolve(const hil_call *call, convolution_kind kind, image_layout layout) {
  // Weights are stored as OHWI, or as IHWO when depthwise.
  view in = arg_image(call, 0, layout), weight = arg_image(call, 1, NHWC);
  if (kind == DEPTHWISE) weight = view_transpose(&weight, 0, 1);
  int channels = weight.sizes[0], depth = weight.sizes[1];
  int groups = view_count(&weight) ? in.sizes[1] / depth : 0;
  HIL_REQUIRE(groups && groups * depth == in.sizes[1] && channels % groups == 0,
              "weights of %d by %d channels do not fit %d input channels", channels, depth,
              in.sizes[1]);
  HIL_REQUIRE(kind != TRANSPOSED || groups == 1, "a transposed convolution cannot have groups");
  if (kind == DEPTHWISE) arg_int_in(call, 6, channels / groups, channels / groups);

  const pair zeros = {0, 0};
  window win = {.kernel = {weight.sizes[2], weight.sizes[3]},
                .stride = arg_pair(call, 3, zeros),
                .dilation = arg_pair(call, kind == TRANSPOSED ? 6 : 5, zeros),
                .output_padding = kind == TRANSPOSED ? arg_pair(call, 5, zeros) : zeros,
                .transposed = kind == TRANSPOSED};
  if (kind == TRANSPOSED) win.padding = arg_pair(call, 4, zeros);
  if (kind != TRANSPOSED) arg_sides(call, 4, &win);
  int rest = kind == PLAIN ? 6 : 7, offset = arg_offset(call, rest);
  const int32_t *bias = arg_given(call, 2) ? arg_int32s(call, 2, channels) : NULL;
  const int32_t *multipliers = arg_int32s(call, rest + 2, channels);
  const int32_t *shifts = arg_int32s(call, rest + 3, channels);
  output_stage stage = {.zero_point = arg_offset(call, rest + 1),
                        .low = arg_int32(call, rest + 4),
                        .high = arg_int32(call, rest + 5)};
  view shape = window_shape(&win, &in);
  shape.sizes[1] = channels;
  view out = arg_image_result(call, rest + (kind == TRANSPOSED ? 8 : 7), &shape, layout);

  view pixels = view_outer(&out, DIM(1));
  int per_group = channels / groups, group_step = depth * in.strides[1];
  // A block lies within a group, or has one channel from each of several.
  int span = per_group == 1 ? channels : per_group, x_next = per_group == 1 ? group_step : 0;
  block b = {offset, x_next, weight.strides[0], in.strides[1], .w_step = weight.strides[1]};
  WALK(w, &pixels) {
    view taps = weight, patch = window_patch(&win, &in, w.index, &taps);
    // Where a row's taps follow on from each other, they are one deeper tap.
    bool joined = patch.strides[3] == group_step && taps.strides[3] == depth * b.w_step;
    int columns = joined ? 1 : taps.sizes[3];
    b.depth = joined ? depth * taps.sizes[3] : depth;
    for (int first = 0; first < channels; first += b.channels) {
      uint32_t sums[BLOCK_CHANNELS];
      b.channels = (int)int_min(BLOCK_CHANNELS, span - first % span);
      if (bias) memcpy(sums, bias + first, b.channels * sizeof *sums);
      if (!bias) memset(sums, 0, b.channels * sizeof *sums);
      int x_at = patch.offset + first / per_group * group_step;
      const int8_t *x = in.data, *filter = (const int8_t *)taps.data + first * b.w_next;
      for (int row = 0; row < taps.sizes[2]; row++)
        for (int column = 0; column < columns; column++)
          accumulate(sums, x + x_at + row * patch.strides[2] + column * patch.strides[3],
                     filter + taps.offset + row * taps.strides[2] + column * taps.strides[3], &b);
      int8_t *to = (int8_t *)out.data + w.at[0];
      for (int c = first, end = first + b.channels, step = out.strides[1]; c < end; c++) {
        stage.multiplier = multipliers[c];
        stage.shift = shifts[c];
        to[c * step] = finish_int8(&stage, sums[c - first]);
      }
    }
  }
}

KERNEL(cortex_m__quantized_conv2d_out) { convolve(call, PLAIN, NCHW); }
KERNEL(cortex_m__quantized_conv2d_nhwc_out) { convolve(call, PLAIN, NHWC); }
KERNEL(cortex_m__quantized_depthwise_conv2d_out) { convolve(call, DEPTHWISE, NCHW); }
KERNEL(cortex_m__quantized_depthwise_conv2d_nhwc_out) { convolve(call, DEPTHWISE, NHWC); }
KERNEL(cortex_m__quantized_transpose_conv2d_out) { convolve(call, TRANSPOSED, NCHW); }
KERNEL(cortex_m__quantized_transpose_conv2d_nhwc_out) { convolve(call, TRANSPOSED, NHWC); }

// In float32, as the Python version is: its rounding decides the many averages that end in a half.
static void average_pool(const hil_call *call, image_layout layout) {
  window win = arg_pool(call);
  win.ceil_mode = arg_bool(call, 4);
  view in = arg_image(call, 0, layout), shape = window_shape(&win, &in);
  view out = arg_image_result(call, 9, &shape, layout);
  float zero_point = (float)arg_offset(call, 5);
  float scale = (float)ldexp(arg_int_in(call, 6, 1, INT32_MAX), arg_int_in(call, 7, -63, 63) - 31);
  WALK(w, &out) {
    view patch = window_patch(&win, &in, w.index, NULL);
    float sum = 0;
    WALK(tap, &patch) sum += (((const int8_t *)in.data)[tap.at[0]] - zero_point) * scale;
    float code = rintf(sum / (float)view_count(&patch) / scale) + zero_point;
    store_real(&out, w.at[0], fminf(fmaxf(code, INT8_MIN), INT8_MAX));
  }
}

KERNEL(cortex_m__quantized_avg_pool2d_out) { average_pool(call, NCHW); }
KERNEL(cortex_m__quantized_avg_pool2d_nhwc_out) { average_pool(call, NHWC); }

static void max_pool(const hil_call *call, image_layout layout) {
  window win = arg_pool(call);
  pair dilation = arg_pair(call, 4, win.dilation);
  HIL_REQUIRE(dilation.height == 1 && dilation.width == 1 && !arg_bool(call, 5),
              "this operator has neither dilation nor ceil_mode");
  HIL_REQUIRE(arg_int(call, 6) == arg_int(call, 7), "the two zero points differ");
  view in = arg_image(call, 0, layout), shape = window_shape(&win, &in);
  view out = arg_image_result(call, 10, &shape, layout);
  int low = arg_int32(call, 8), high = arg_int32(call, 9);
  WALK(w, &out) {
    view patch = window_patch(&win, &in, w.index, NULL);
    int64_t top = load_int(&in, lane_extreme(&patch, true).at);
    store_int(&out, w.at[0], int_min(int_max(top, low), high));
  }
}

KERNEL(cortex_m__quantized_max_pool2d_out) { max_pool(call, NCHW); }
KERNEL(cortex_m__quantized_max_pool2d_nhwc_out) { max_pool(call, NHWC); }

typedef struct {
  int row_offset, weight_offset;
  const int32_t *bias;
  output_stage stage;
} product;

// Multiplies each row of `in`, along its last dimension, by each row of the matrix `weights`.
static void multiply_rows(const view *out, const view *in, const view *weights, const product *p) {
  static const int8_t one = 1;
  int last = in->rank - 1, depth = in->sizes[last], step = in->strides[last];
  HIL_REQUIRE(depth && depth == weights->sizes[1], "cannot multiply rows of %d and %d elements",
              depth, weights->sizes[1]);
  view out_rows = view_outer(out, DIM(last)), in_rows = view_outer(in, DIM(last));
  block total = {p->row_offset, .x_step = step, .depth = depth, .channels = 1};
  block b = {p->row_offset, 0, weights->strides[0], step, weights->strides[1], .depth = depth};
  WALK(w, &out_rows, &in_rows) {
    const int8_t *row = (const int8_t *)in->data + w.at[1], *matrix = weights->data;
    uint32_t row_sum = 0;
    accumulate(&row_sum, row, &one, &total);
    for (int k = 0; k < weights->sizes[0];) {
      uint32_t sums[BLOCK_CHANNELS] = {0};
      b.channels = (int)int_min(BLOCK_CHANNELS, weights->sizes[0] - k);
      accumulate(sums, row, matrix + weights->offset + k * b.w_next, &b);
      for (int c = 0; c < b.channels; c++, k++) {
        uint32_t sum = sums[c] + (uint32_t)p->weight_offset * row_sum;
        if (p->bias) sum += (uint32_t)p->bias[k];
        ((int8_t *)out->data)[w.at[0] + k * out->strides[last]] = finish_int8(&p->stage, sum);
      }
    }
  }
}

KERNEL(cortex_m__quantized_linear_out) {
  view in = arg_typed(call, 0, HIL_INT8), weights = arg_typed(call, 1, HIL_INT8), shape = in;
  require_rank(&weights, 2);
  shape.sizes[checked_index(-1, in.rank, "dimension")] = weights.sizes[0];
  // A kernel sum, which is compiled for Helium, already holds the bias and the input's offset.
  bool summed = arg_given(call, 3);
  int bias = summed ? 3 : 2;
  hil_call multipliers = arg_list(call, 7), shifts = arg_list(call, 8);
  product p = {.row_offset = summed ? 0 : arg_offset(call, 4),
               .weight_offset = arg_offset(call, 5),
               .bias = arg_given(call, bias) ? arg_int32s(call, bias, weights.sizes[0]) : NULL,
               .stage = {arg_int32(&multipliers, 0), arg_int32(&shifts, 0), arg_offset(call, 6),
                         .low = arg_int32(call, 10), .high = arg_int32(call, 9)}};
  view out = arg_result_like(call, 11, &shape);
  multiply_rows(&out, &in, &weights, &p);
}

KERNEL(cortex_m__quantized_batch_matmul_out) {
  view left = arg_typed(call, 0, HIL_INT8), right = arg_typed(call, 2, HIL_INT8), shape = left;
  require_rank(&left, 3);
  require_rank(&right, 3);
  HIL_REQUIRE(left.sizes[0] == right.sizes[0], "the batch sizes differ");
  shape.sizes[2] = right.sizes[1];
  // The schema calls them zero points, but they are already negated.
  product p = {arg_offset(call, 1), arg_offset(call, 3), NULL, arg_output_stage(call, 4)};
  view out = arg_result_like(call, 8, &shape);
  for (int batch = 0; batch < out.sizes[0]; batch++) {
    view to = view_select(&out, 0, batch), rows = view_select(&left, 0, batch);
    view weights = view_select(&right, 0, batch);
    multiply_rows(&to, &rows, &weights, &p);
  }
}
