#include "reduce.h"

#include <math.h>

view arg_reduced(const hil_call *call, int index, const view *in, dim_set dims, bool keepdim) {
  view kept = view_outer(in, dims);
  if (keepdim) return arg_output(call, index, &kept);
  view shape = view_squeeze(&kept, dims), out = arg_output(call, index, &shape);
  for (int dim = 0; dim < in->rank; dim++)
    if (dims & DIM(dim)) out = view_unsqueeze(&out, dim);
  return out;
}

double lane_sum(const view *lane) {
  double sum = 0;
  WALK(w, lane) sum += load_real(lane, w.at[0]);
  return sum;
}

double lane_squared_deviation(const view *lane, double mean) {
  double sum = 0;
  WALK(w, lane) {
    double deviation = load_real(lane, w.at[0]) - mean;
    sum += deviation * deviation;
  }
  return sum;
}

bool element_beats(const view *v, int at, int other, bool largest) {
  if (is_floating(v->dtype)) {
    double a = load_real(v, at), b = load_real(v, other);
    return !isnan(b) && (isnan(a) || (largest ? a > b : a < b));
  }
  int64_t a = load_int(v, at), b = load_int(v, other);
  return largest ? a > b : a < b;
}

extreme lane_extreme(const view *lane, bool largest) {
  extreme best = {lane->offset, 0};
  int position = 0;
  WALK(w, lane) {
    if (element_beats(lane, w.at[0], best.at, largest)) best = (extreme){w.at[0], position};
    position++;
  }
  HIL_REQUIRE(position, "there is no largest or smallest of no elements");
  return best;
}
