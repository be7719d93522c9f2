// Sums, statistics, extremes and scans.
#include "../loops/map.h"
#include "../loops/reduce.h"

// None and the empty list both stand for every dimension.
static dim_set arg_reduced_dims(const hil_call *call) {
  dim_set dims = arg_given(call, 1) ? arg_dims(call, 1, arg_tensor(call, 0).rank) : 0;
  return dims ? dims : ALL_DIMS;
}

// Writes the result of one lane.
typedef void (*reducer)(const view *out, int at, const view *lane);

static void reduce_into(const hil_call *call, dim_set dims, bool keepdim, int output, reducer how) {
  view in = arg_tensor(call, 0), lanes = view_outer(&in, dims);
  view out = arg_reduced(call, output, &in, dims, keepdim);
  WALK(w, &out, &lanes) {
    view lane = view_inner(&in, dims, w.at[1]);
    how(&out, w.at[0], &lane);
  }
}

static void reduce_all(const hil_call *call, int result, reducer how) {
  require_count(call, result + 2);
  reduce_into(call, ALL_DIMS, false, result, how);
}

// For the arguments (input, dims, keepdim).
static void reduce(const hil_call *call, int result, reducer how) {
  require_count(call, result + 2);
  reduce_into(call, arg_reduced_dims(call), arg_bool(call, 2), result, how);
}

// A running sum or product. torch casts each element to the output's dtype first.
typedef struct {
  double real;
  int64_t integer;
} total;

static void accumulate(total *t, const view *out, const view *in, int at, bool multiply) {
  if (is_floating(out->dtype)) {
    double x = round_real(out->dtype, load_real(in, at));
    t->real = multiply ? t->real * x : t->real + x;
  } else {
    int64_t x = out->dtype == HIL_BOOL ? load_real(in, at) != 0 : load_int(in, at);
    t->integer = multiply ? int_mul(t->integer, x) : int_add(t->integer, x);
  }
}

static void store_total(const view *out, int at, const total *t) {
  if (is_floating(out->dtype))
    store_real(out, at, t->real);
  else
    store_int(out, at, t->integer);
}

static void fold(const view *out, int at, const view *lane, bool multiply) {
  total t = {multiply, multiply};
  WALK(w, lane) accumulate(&t, out, lane, w.at[0], multiply);
  store_total(out, at, &t);
}

static void sum(const view *out, int at, const view *lane) { fold(out, at, lane, false); }
static void product(const view *out, int at, const view *lane) { fold(out, at, lane, true); }

static void mean(const view *out, int at, const view *lane) {
  require_floating(out);
  store_real(out, at, lane_sum(lane) / view_count(lane));
}

KERNEL(aten__sum_IntList_out) { reduce(call, 4, sum); }
KERNEL(aten__prod_int_out) { reduce(call, 4, product); }
KERNEL(aten__prod_out) { reduce_all(call, 2, product); }
KERNEL(aten__mean_out) { reduce(call, 4, mean); }
KERNEL(aten__mean_dtype_out) { reduce_all(call, 2, mean); }

KERNEL(aten__cumsum_out) {
  view in = arg_tensor(call, 0), out = arg_result(call, 3, &in);
  dim_set dim = DIM(arg_dim(call, 1, in.rank));
  view in_lanes = view_outer(&in, dim), out_lanes = view_outer(&out, dim);
  WALK(lane, &out_lanes, &in_lanes) {
    view to = view_inner(&out, dim, lane.at[0]), from = view_inner(&in, dim, lane.at[1]);
    total t = {0, 0};
    WALK(w, &to, &from) {
      accumulate(&t, &out, &in, w.at[1], false);
      store_total(&out, w.at[0], &t);
    }
  }
}

static void any(const view *out, int at, const view *lane) {
  bool found = false;
  WALK(w, lane) found |= load_real(lane, w.at[0]) != 0;
  store_int(out, at, found);
}

KERNEL(aten__any_all_out) { reduce_all(call, 1, any); }
KERNEL(aten__any_out) { reduce(call, 3, any); }

// Here alone, the empty list stands for no dimension.
KERNEL(aten__any_dims_out) {
  require_count(call, 5);
  dim_set dims = arg_given(call, 1) ? arg_dims(call, 1, arg_tensor(call, 0).rank) : ALL_DIMS;
  reduce_into(call, dims, arg_bool(call, 2), 3, any);
}

// For the arguments (input, dims, correction, keepdim).
static void variance(const hil_call *call) {
  view in = arg_tensor(call, 0);
  require_floating(&in);
  dim_set dims = arg_reduced_dims(call);
  double correction = arg_given(call, 2) ? arg_real(call, 2) : 1;
  view out = arg_reduced(call, 4, &in, dims, arg_bool(call, 3)), lanes = view_outer(&in, dims);
  WALK(w, &out, &lanes) {
    view lane = view_inner(&in, dims, w.at[1]);
    double count = view_count(&lane),
           spread = lane_squared_deviation(&lane, lane_sum(&lane) / count);
    store_real(&out, w.at[0], spread / real_max(count - correction, 0));
  }
}

KERNEL(aten__var_out) {
  require_count(call, 6);
  variance(call);
}

KERNEL(aten__var_correction_out) {
  require_count(call, 6);
  variance(call);
}

KERNEL(aten__var_mean_correction_out) {
  require_count(call, 7);
  variance(call);
  reduce_into(call, arg_reduced_dims(call), arg_bool(call, 3), 5, mean);
}

static void largest(const view *out, int at, const view *lane) {
  copy_element(out, at, lane, lane_extreme(lane, true).at);
}
static void smallest(const view *out, int at, const view *lane) {
  copy_element(out, at, lane, lane_extreme(lane, false).at);
}
static void where_largest(const view *out, int at, const view *lane) {
  store_int(out, at, lane_extreme(lane, true).position);
}
static void where_smallest(const view *out, int at, const view *lane) {
  store_int(out, at, lane_extreme(lane, false).position);
}

KERNEL(aten__amax_out) { reduce(call, 3, largest); }
KERNEL(aten__amin_out) { reduce(call, 3, smallest); }
KERNEL(aten__argmax_out) { reduce(call, 3, where_largest); }
KERNEL(aten__argmin_out) { reduce(call, 3, where_smallest); }
KERNEL(aten__max_unary_out) { reduce_all(call, 1, largest); }
KERNEL(aten__min_unary_out) { reduce_all(call, 1, smallest); }

static void extreme_and_position(const hil_call *call, reducer value, reducer position) {
  reduce(call, 4, position);
  reduce_into(call, arg_reduced_dims(call), arg_bool(call, 2), 3, value);
}

KERNEL(aten__max_dim_max) { extreme_and_position(call, largest, where_largest); }
KERNEL(aten__min_dim_min) { extreme_and_position(call, smallest, where_smallest); }

// The order of topk: NaN is the largest value, and equal values keep their places.
static bool comes_before(const view *v, int at, int other, bool descending) {
  int high = descending ? at : other, low = descending ? other : at;
  return element_beats(v, high, low, true) || (at < other && !element_beats(v, low, high, true));
}

// With no memory to sort in, each result takes one pass over its lane.
KERNEL(aten__topk_values) {
  require_count(call, 8);
  view in = arg_tensor(call, 0), shape = in;
  int dim = arg_dim(call, 2, in.rank);
  shape.sizes[dim] = arg_int_in(call, 1, 0, in.rank ? in.sizes[dim] : 1);
  bool descending = arg_bool(call, 3);
  view values = arg_output(call, 5, &shape), positions = arg_output(call, 6, &shape);
  view in_lanes = view_outer(&in, DIM(dim)), value_lanes = view_outer(&values, DIM(dim));
  view position_lanes = view_outer(&positions, DIM(dim));
  WALK(lane, &in_lanes, &value_lanes, &position_lanes) {
    view from = view_inner(&in, DIM(dim), lane.at[0]);
    extreme last = {-1, 0};
    for (int k = 0; k < shape.sizes[dim]; k++) {
      extreme best = {-1, 0};
      WALK(w, &from) {
        if (k && !comes_before(&in, last.at, w.at[0], descending)) continue;
        if (best.at < 0 || comes_before(&in, w.at[0], best.at, descending))
          best = (extreme){w.at[0], w.index[dim]};
      }
      HIL_REQUIRE(best.at >= 0, "an output overlaps the input");
      copy_element(&values, lane.at[1] + k * values.strides[dim], &in, best.at);
      store_int(&positions, lane.at[2] + k * positions.strides[dim], best.position);
      last = best;
    }
  }
}
