// The linker's names for what this runtime's files share. In a user's firmware, a plain name such
// as `quantize` could be the application's too.
#pragma once

#define HIL_PRAGMA(text) _Pragma(#text)
#define PREFIXED(name) HIL_PRAGMA(redefine_extname name hil_bundled_##name)

// clang-format off
PREFIXED(arg_bool) PREFIXED(arg_dim) PREFIXED(arg_dims) PREFIXED(arg_equals) PREFIXED(arg_given)
PREFIXED(arg_int) PREFIXED(arg_int_in) PREFIXED(arg_list) PREFIXED(arg_operand) PREFIXED(arg_output)
PREFIXED(arg_output_stage) PREFIXED(arg_pair) PREFIXED(arg_permuted) PREFIXED(arg_pool)
PREFIXED(arg_sides)
PREFIXED(arg_raw_tensor) PREFIXED(arg_real) PREFIXED(arg_reduced) PREFIXED(arg_reshape)
PREFIXED(arg_result) PREFIXED(arg_result_like) PREFIXED(arg_shape) PREFIXED(arg_tensor)
PREFIXED(arg_typed) PREFIXED(arg_value) PREFIXED(arg_vector) PREFIXED(broadcast_shape)
PREFIXED(checked_dim) PREFIXED(checked_index) PREFIXED(checked_size) PREFIXED(copy_element)
PREFIXED(copy_to_result) PREFIXED(copy_view) PREFIXED(dequantize) PREFIXED(dtype_name)
PREFIXED(dtype_size) PREFIXED(element_beats) PREFIXED(fb_bytes) PREFIXED(fb_child)
PREFIXED(fb_child_at) PREFIXED(fb_items) PREFIXED(fb_open) PREFIXED(fb_read) PREFIXED(fb_scalar)
PREFIXED(fb_scalar_at) PREFIXED(fb_string) PREFIXED(fill_int) PREFIXED(guard_arenas)
PREFIXED(int_divide) PREFIXED(int_floor_divide) PREFIXED(int_fmod) PREFIXED(int_remainder)
PREFIXED(lane_extreme) PREFIXED(lane_squared_deviation) PREFIXED(lane_sum) PREFIXED(load_int)
PREFIXED(load_real) PREFIXED(load_tensor) PREFIXED(map_operands) PREFIXED(maximum_rule)
PREFIXED(method_load) PREFIXED(method_value) PREFIXED(minimum_rule) PREFIXED(pad_to_result)
PREFIXED(protect_memory) PREFIXED(quantize) PREFIXED(real_floor_divide) PREFIXED(real_remainder)
PREFIXED(requantize_wide) PREFIXED(require_count) PREFIXED(require_dtype) PREFIXED(require_floating)
PREFIXED(require_rank) PREFIXED(require_same_shape) PREFIXED(require_writable) PREFIXED(round_real)
PREFIXED(store_int) PREFIXED(store_real) PREFIXED(tensor_bytes) PREFIXED(truncate_real)
PREFIXED(view_at) PREFIXED(view_broadcast) PREFIXED(view_count) PREFIXED(view_inner)
PREFIXED(view_of) PREFIXED(view_outer) PREFIXED(view_permute) PREFIXED(view_select)
PREFIXED(view_slice) PREFIXED(view_squeeze) PREFIXED(view_transpose) PREFIXED(view_unsqueeze)
PREFIXED(walk_next) PREFIXED(window_patch) PREFIXED(window_shape) PREFIXED(wrap_int)
    // clang-format on
