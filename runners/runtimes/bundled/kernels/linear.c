// Matrix products and convolution.
#include "../loops/map.h"
#include "../loops/window.h"

// A run of elements in a view.
typedef struct {
  const view *in;
  int at, step;
} line;

static inline float float_dot(line a, line b, int count) {
  const float *x = a.in->data, *y = b.in->data;
  float sum = 0;
  for (int k = 0; k < count; k++) sum += x[a.at + k * a.step] * y[b.at + k * b.step];
  return sum;
}

static double real_dot(line a, line b, int count) {
  if (a.in->dtype == HIL_FLOAT) return float_dot(a, b, count);
  double sum = 0;
  for (int k = 0; k < count; k++)
    sum += load_real(a.in, a.at + k * a.step) * load_real(b.in, b.at + k * b.step);
  return sum;
}

static int64_t int_dot(line a, line b, int count) {
  int64_t sum = 0;
  for (int k = 0; k < count; k++)
    sum =
        int_add(sum, int_mul(load_int(a.in, a.at + k * a.step), load_int(b.in, b.at + k * b.step)));
  return sum;
}

// Computes beta * bias + alpha * (left @ right), where `left` and `right` are the arguments from
// `first` on. Only addmm has a bias, before them.
static void multiply(const hil_call *call, int first, int rank, int result) {
  view left = arg_tensor(call, first), right = arg_typed(call, first + 1, left.dtype), shape = left;
  require_rank(&left, rank);
  require_rank(&right, rank);
  int row = rank - 2, column = rank - 1, depth = left.sizes[column];
  HIL_REQUIRE(depth == right.sizes[row], "cannot multiply %d columns by %d rows", depth,
              right.sizes[row]);
  shape.sizes[column] = right.sizes[column];
  view out = arg_result_like(call, result, &shape);
  view rows = view_outer(&left, DIM(column)), columns = view_outer(&right, DIM(row));
  rows = view_broadcast(&rows, &out);
  columns = view_broadcast(&columns, &out);
  view bias = first ? arg_typed(call, 0, out.dtype) : out;
  bias = view_broadcast(&bias, &out);
  double beta = first ? arg_real(call, 3) : 0, alpha = first ? arg_real(call, 4) : 1;
  WALK(w, &out, &rows, &columns, &bias) {
    line a = {&left, w.at[1], left.strides[column]}, b = {&right, w.at[2], right.strides[row]};
    if (is_floating(out.dtype)) {
      // With beta 0, not even a NaN in the bias counts.
      double base = beta != 0 ? beta * load_real(&bias, w.at[3]) : 0;
      store_real(&out, w.at[0], base + alpha * real_dot(a, b, depth));
    } else {
      int64_t base = int_mul(truncate_real(beta), load_int(&bias, w.at[3]));
      store_int(&out, w.at[0], int_add(base, int_mul(truncate_real(alpha), int_dot(a, b, depth))));
    }
  }
}

KERNEL(aten__mm_out) { multiply(call, 0, 2, 2); }
KERNEL(aten__bmm_out) { multiply(call, 0, 3, 2); }
KERNEL(aten__addmm_out) { multiply(call, 1, 2, 5); }

// One of these is used, by the dtype. float32 has its own so that the loop stays tight.
typedef struct {
  float narrow;
  double wide;
  int64_t whole;
} patch_sum;

// Runs the innermost loop along the channels, or along a row if there is only one channel.
static patch_sum patch_dot(const view *patch, int x_at, const view *taps, int w_at) {
  const int *x_steps = patch->strides, *w_steps = taps->strides;
  int inner = taps->sizes[1] == 1 ? 3 : 1, middle = 4 - inner, count = taps->sizes[inner];
  patch_sum sum = {0};
  for (int row = 0; row < taps->sizes[2]; row++) {
    for (int k = 0; k < taps->sizes[middle]; k++) {
      line x = {patch, x_at + row * x_steps[2] + k * x_steps[middle], x_steps[inner]};
      line w = {taps, w_at + row * w_steps[2] + k * w_steps[middle], w_steps[inner]};
      if (patch->dtype == HIL_FLOAT)
        sum.narrow += float_dot(x, w, count);
      else if (is_floating(patch->dtype))
        sum.wide += real_dot(x, w, count);
      else
        sum.whole = int_add(sum.whole, int_dot(x, w, count));
    }
  }
  return sum;
}

static void store_sum(const view *out, int at, patch_sum sum, const view *bias, int channel) {
  if (!is_floating(out->dtype)) {
    store_int(out, at, int_add(sum.whole, bias->rank ? load_int(bias, channel) : 0));
    return;
  }
  double total = out->dtype == HIL_FLOAT ? sum.narrow : sum.wide;
  store_real(out, at, bias->rank ? total + load_real(bias, channel) : total);
}

// A one-dimensional convolution is one over an image of height 1.
static view as_image(const view *v) { return v->rank == 3 ? view_unsqueeze(v, 2) : *v; }

static pair arg_spacing(const hil_call *call, int index, int rank, int neutral) {
  pair spacing = arg_pair(call, index, (pair){neutral, neutral});
  if (rank == 3) spacing.height = neutral;
  return spacing;
}

KERNEL(aten__convolution_out) {
  view in = arg_tensor(call, 0), weight = arg_typed(call, 1, in.dtype);
  int rank = in.rank, groups = arg_int_in(call, 8, 1, MAX_ELEMENTS);
  HIL_REQUIRE(in.dtype != HIL_BOOL, "this operator is not defined for bool");
  HIL_REQUIRE(rank == 3 || rank == 4, "only 1-d and 2-d convolutions exist here, not rank %d",
              rank);
  require_rank(&weight, rank);
  in = as_image(&in);
  weight = as_image(&weight);
  window win = {.kernel = {weight.sizes[2], weight.sizes[3]},
                .stride = arg_spacing(call, 3, rank, 1),
                .padding = arg_spacing(call, 4, rank, 0),
                .dilation = arg_spacing(call, 5, rank, 1),
                .output_padding = arg_spacing(call, 7, rank, 0),
                .transposed = arg_bool(call, 6)};
  // The weight's first dimension holds the groups: of outputs, or of inputs when transposed.
  int grouped = weight.sizes[0], group_step = grouped / groups * weight.strides[0];
  weight.sizes[0] /= groups;
  if (win.transposed) weight = view_transpose(&weight, 0, 1);
  int per_group = weight.sizes[0], depth = weight.sizes[1];
  HIL_REQUIRE(view_count(&weight) && grouped % groups == 0 &&
                  (int64_t)depth * groups == in.sizes[1],
              "the weights do not fit %d input channels in %d groups", in.sizes[1], groups);
  view shape = window_shape(&win, &in), bias = {0};
  shape.sizes[1] = per_group * groups;
  if (arg_given(call, 2)) bias = arg_vector(call, 2, shape.sizes[1]);
  if (rank == 3) shape = view_squeeze(&shape, DIM(2));
  view out = arg_result_like(call, 9, &shape);
  out = as_image(&out);

  view pixels = view_outer(&out, DIM(1));
  WALK(w, &pixels) {
    view taps = weight, patch = window_patch(&win, &in, w.index, &taps);
    for (int group = 0, channel = 0; group < groups; group++) {
      int x_at = patch.offset + group * depth * patch.strides[1];
      for (int k = 0; k < per_group; k++, channel++) {
        patch_sum sum =
            patch_dot(&patch, x_at, &taps, taps.offset + group * group_step + k * taps.strides[0]);
        store_sum(&out, w.at[0] + channel * out.strides[1], sum, &bias, channel);
      }
    }
  }
}
