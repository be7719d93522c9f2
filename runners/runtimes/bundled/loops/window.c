#include "window.h"

typedef struct {
  int kernel, stride, padding, dilation, output_padding, end_padding;
} axis;

#define AXIS(win, side)                                                                            \
  (axis) {                                                                                         \
    win->kernel.side, win->stride.side, win->padding.side, win->dilation.side,                     \
        win->output_padding.side, win->end_padding.side                                            \
  }

pair arg_pair(const hil_call *call, int index, pair fallback) {
  hil_call list = arg_list(call, index);
  if (list.count == 0) return fallback;
  if (list.count > 1) require_count(&list, 2);
  return (pair){arg_int_in(&list, 0, 0, MAX_ELEMENTS),
                arg_int_in(&list, (int)list.count - 1, 0, MAX_ELEMENTS)};
}

void arg_sides(const hil_call *call, int index, window *win) {
  hil_call list = arg_list(call, index);
  if (list.count != 4) {
    win->padding = arg_pair(call, index, (pair){0, 0});
    return;
  }
  int sides[4];
  for (int i = 0; i < 4; i++) sides[i] = arg_int_in(&list, i, 0, MAX_ELEMENTS);
  win->padding = (pair){sides[0], sides[1]};
  win->end_padding = (pair){sides[2] - sides[0], sides[3] - sides[1]};
}

window arg_pool(const hil_call *call) {
  window win = {.kernel = arg_pair(call, 1, (pair){0, 0}), .dilation = {1, 1}};
  win.stride = arg_pair(call, 2, win.kernel);
  win.padding = arg_pair(call, 3, (pair){0, 0});
  HIL_REQUIRE(win.padding.height <= win.kernel.height / 2 &&
                  win.padding.width <= win.kernel.width / 2,
              "a pool's padding is over half its kernel");
  return win;
}

static int output_size(const window *win, axis a, int input) {
  HIL_REQUIRE(a.kernel && a.stride && a.dilation, "a kernel size, stride or dilation is 0");
  int64_t span = (int64_t)a.dilation * (a.kernel - 1) + 1;
  int64_t padding = 2 * (int64_t)a.padding + a.end_padding;
  // With this, no position in window_patch() overflows.
  checked_size((int64_t)input * (win->transposed ? a.stride : 1) + a.stride + span + padding +
               a.output_padding);
  if (win->transposed)
    return checked_size((input - 1) * a.stride + span - padding + a.output_padding);
  int room = (int)(input + padding - span) + (win->ceil_mode ? a.stride - 1 : 0);
  HIL_REQUIRE(room >= 0, "a window of %d does not fit in size %d", (int)span, input);
  int last = room / a.stride;
  bool starts_in_padding = win->ceil_mode && last * a.stride >= input + a.padding;
  return last + !starts_in_padding;
}

view window_shape(const window *win, const view *in) {
  require_rank(in, 4);
  view shape = *in;
  shape.sizes[2] = output_size(win, AXIS(win, height), in->sizes[2]);
  shape.sizes[3] = output_size(win, AXIS(win, width), in->sizes[3]);
  return shape;
}

// The taps that meet the input are evenly spaced, even when transposed, so strides can name them.
static void cut_axis(const window *win, axis a, int dim, int position, view *in, view *weight) {
  int count = 0, taps[2] = {0}, sources[2] = {0};
  for (int tap = 0; tap < a.kernel; tap++) {
    int source;
    if (win->transposed) {
      source = position + a.padding - tap * a.dilation;
      if (source % a.stride) continue;
      source /= a.stride;
    } else {
      source = position * a.stride - a.padding + tap * a.dilation;
    }
    if (source < 0 || source >= in->sizes[dim]) continue;
    if (count < 2) taps[count] = tap, sources[count] = source;
    count++;
  }
  in->offset += sources[0] * in->strides[dim];
  in->strides[dim] *= sources[1] - sources[0];
  in->sizes[dim] = count;
  if (!weight) return;
  weight->offset += taps[0] * weight->strides[dim];
  weight->strides[dim] *= taps[1] - taps[0];
  weight->sizes[dim] = count;
}

view window_patch(const window *win, const view *in, const int *position, view *weight) {
  int corner = in->offset + position[0] * in->strides[0] + position[1] * in->strides[1];
  view patch = view_inner(in, DIM(2) | DIM(3), corner);
  cut_axis(win, AXIS(win, height), 2, position[2], &patch, weight);
  cut_axis(win, AXIS(win, width), 3, position[3], &patch, weight);
  return patch;
}
