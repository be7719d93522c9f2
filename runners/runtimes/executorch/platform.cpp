// ExecuTorch's platform layer in our own runner. These replace the weak ones in its libraries.
#include "messages.h"

void hil::hook_platform() {}

void et_pal_emit_log_message(et_timestamp_t, et_pal_log_level_t level, const char *file,
                             const char *, size_t line, const char *message, size_t) {
  hil::report_message(level, file, line, message);
}

void et_pal_abort(void) { hil::report_abort(); }

void et_pal_init(void) {}

// The request loop does the timing.
et_timestamp_t et_pal_current_ticks(void) { return 0; }
et_tick_ratio_t et_pal_ticks_to_ns_multiplier(void) { return {1, 1}; }

// Only a method without a temporary allocator asks for these, and ours always has one.
void *et_pal_allocate(size_t) { return nullptr; }
void et_pal_free(void *) {}
