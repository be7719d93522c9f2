// Reductions. A lane is the view of the elements that give one result.
#pragma once

#include "args.h"

// Resizes an output for the reduction of `dims`, and returns it with those kept, at size 1.
view arg_reduced(const hil_call *call, int index, const view *in, dim_set dims, bool keepdim);

double lane_sum(const view *lane);
double lane_squared_deviation(const view *lane, double mean);

// Whether one element is strictly larger (or smaller) than another. A NaN beats every number.
bool element_beats(const view *v, int at, int other, bool largest);

typedef struct {
  int at;
  int position; // In row-major order.
} extreme;

// The first largest or smallest element.
extreme lane_extreme(const view *lane, bool largest);
