// The geometry of convolutions and pools, over views whose dimensions are N, C, H and W.
#pragma once

#include "args.h"

typedef struct {
  int height, width;
} pair;

typedef struct {
  pair kernel, stride, padding, dilation, output_padding;
  pair end_padding; // What the bottom and the right have beyond `padding`. It may be negative.
  bool transposed, ceil_mode;
} window;

// A list of two ints, or of one for both. An empty one gives `fallback`.
pair arg_pair(const hil_call *call, int index, pair fallback);
// A padding that may also be a list of four: top, left, bottom and right.
void arg_sides(const hil_call *call, int index, window *win);
// A pool's kernel size, stride and padding, which are its arguments 1 to 3.
window arg_pool(const hil_call *call);

// Checks the window, and returns the shape that sliding it over `in` gives.
view window_shape(const window *win, const view *in);

// The input elements that reach one output position, without padding, for its batch and channel.
// `weight`, unless null, is cut to the taps that meet them.
view window_patch(const window *win, const view *in, const int *position, view *weight);
