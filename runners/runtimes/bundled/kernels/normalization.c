// Softmax, and batch, layer and group normalization.
#include "../loops/map.h"
#include "../loops/reduce.h"

static view arg_floating(const hil_call *call, int index) {
  view v = arg_tensor(call, index);
  require_floating(&v);
  return v;
}

static void softmax(const hil_call *call, bool logarithm) {
  view in = arg_floating(call, 0), out = arg_result_like(call, 3, &in);
  dim_set dim = DIM(arg_dim(call, 1, in.rank));
  if (!view_count(&in)) return;
  view in_lanes = view_outer(&in, dim), out_lanes = view_outer(&out, dim);
  WALK(lane, &out_lanes, &in_lanes) {
    view to = view_inner(&out, dim, lane.at[0]), from = view_inner(&in, dim, lane.at[1]);
    double top = load_real(&from, lane_extreme(&from, true).at), sum = 0;
    WALK(w, &from) sum += exp(load_real(&from, w.at[0]) - top);
    double log_sum = log(sum);
    WALK(w, &to, &from) {
      double x = load_real(&from, w.at[1]) - top;
      store_real(&to, w.at[0], logarithm ? x - log_sum : exp(x) / sum);
    }
  }
}

KERNEL(aten___softmax_out) { softmax(call, false); }
KERNEL(aten___log_softmax_out) { softmax(call, true); }

typedef struct {
  view in, out, weight, bias; // All in one shape.
} layer;

typedef struct {
  double mean, inverse_deviation;
} moments;

// A weight or bias: one value a channel, or else one for each element of the last dimensions.
static view arg_affine(const hil_call *call, int index, const view *in, bool per_channel,
                       const float *fallback) {
  view v = {.data = (void *)fallback, .dtype = HIL_FLOAT};
  if (arg_given(call, index)) {
    v = per_channel ? arg_vector(call, index, in->sizes[1]) : arg_tensor(call, index);
    require_floating(&v);
    while (per_channel && v.rank < in->rank - 1) v = view_unsqueeze(&v, 1);
  }
  return view_broadcast(&v, in);
}

// Every normalization ends with three outputs and their list.
static layer arg_layer(const hil_call *call, int weight, int output, bool per_channel) {
  static const float one = 1, zero = 0;
  require_count(call, output + 4);
  view in = arg_floating(call, 0);
  if (per_channel) checked_index(1, in.rank, "dimension");
  return (layer){in, arg_output(call, output, &in),
                 arg_affine(call, weight, &in, per_channel, &one),
                 arg_affine(call, weight + 1, &in, per_channel, &zero)};
}

static layer layer_slice(const layer *l, int dim, int start, int length) {
  return (layer){
      view_slice(&l->in, dim, start, length, 1), view_slice(&l->out, dim, start, length, 1),
      view_slice(&l->weight, dim, start, length, 1), view_slice(&l->bias, dim, start, length, 1)};
}

static void normalize(const layer *l, moments m) {
  WALK(w, &l->out, &l->in, &l->weight, &l->bias) {
    double x = (load_real(&l->in, w.at[1]) - m.mean) * m.inverse_deviation;
    store_real(&l->out, w.at[0], x * load_real(&l->weight, w.at[2]) + load_real(&l->bias, w.at[3]));
  }
}

// Normalizes a part by its own moments, and writes those at `index` of the two views.
static void standardize(const layer *part, double epsilon, const view *saved, const int *index) {
  double count = view_count(&part->in), mean = lane_sum(&part->in) / count;
  moments m = {mean, 1 / sqrt(lane_squared_deviation(&part->in, mean) / count + epsilon)};
  normalize(part, m);
  store_real(&saved[0], view_at(&saved[0], index), m.mean);
  store_real(&saved[1], view_at(&saved[1], index), m.inverse_deviation);
}

KERNEL(aten___native_batch_norm_legit_no_training_out) {
  layer l = arg_layer(call, 1, 7, true);
  int channels = l.in.sizes[1];
  view means = arg_vector(call, 3, channels), variances = arg_vector(call, 4, channels);
  for (int channel = 0; channel < channels; channel++) {
    layer part = layer_slice(&l, 1, channel, 1);
    double variance = load_real(&variances, channel) + arg_real(call, 6);
    normalize(&part, (moments){load_real(&means, channel), 1 / sqrt(variance)});
  }
}

KERNEL(aten___native_batch_norm_legit_no_stats_out) {
  layer l = arg_layer(call, 1, 6, true);
  HIL_REQUIRE(arg_bool(call, 3), "batch normalization with no statistics must be in training mode");
  view shape = {.rank = 1, .sizes = {l.in.sizes[1]}};
  view saved[] = {arg_output(call, 7, &shape), arg_output(call, 8, &shape)};
  WALK(w, &shape) {
    layer part = layer_slice(&l, 1, w.index[0], 1);
    standardize(&part, arg_real(call, 5), saved, w.index);
  }
}

KERNEL(aten__native_layer_norm_out) {
  layer l = arg_layer(call, 2, 5, false);
  view normalized = arg_shape(call, 1);
  int first = checked_index(-normalized.rank, l.in.rank, "dimension");
  view_broadcast(&normalized, &l.in);
  view shape = view_outer(&l.in, ALL_DIMS << first);
  view saved[] = {arg_output(call, 6, &shape), arg_output(call, 7, &shape)};
  WALK(w, &shape) {
    layer part = l;
    for (int dim = 0; dim < first; dim++) part = layer_slice(&part, dim, w.index[dim], 1);
    standardize(&part, arg_real(call, 4), saved, w.index);
  }
}

KERNEL(aten__native_group_norm_out) {
  layer l = arg_layer(call, 1, 8, true);
  int groups = arg_int_in(call, 6, 1, MAX_ELEMENTS), width = l.in.sizes[1] / groups;
  HIL_REQUIRE(width * groups == l.in.sizes[1], "%d channels do not make %d groups", l.in.sizes[1],
              groups);
  view shape = {.rank = 2, .sizes = {l.in.sizes[0], groups}};
  view saved[] = {arg_output(call, 9, &shape), arg_output(call, 10, &shape)};
  WALK(w, &shape) {
    layer part = layer_slice(&l, 0, w.index[0], 1);
    part = layer_slice(&part, 1, w.index[1] * width, width);
    standardize(&part, arg_real(call, 7), saved, w.index);
  }
}
