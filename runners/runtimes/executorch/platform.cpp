// ExecuTorch's platform layer. These replace the weak POSIX versions in its libraries.
#include "platform.h"

#include "hil/log.h"

#include <executorch/runtime/platform/platform.h>

#include <string.h>

namespace {

bool logging;
char first_error[200];

} // namespace

void hil::start_logging() { logging = true; }
const char *hil::cause() { return first_error; }
void hil::forget_cause() { first_error[0] = '\0'; }

void et_pal_emit_log_message(et_timestamp_t, et_pal_log_level_t level, const char *file,
                             const char *, size_t line, const char *message, size_t) {
  // A failed kernel is followed by such a line for each argument, which would bury the cause.
  if (!logging || strstr(message, " with type id ")) return;
  if ((level == kError || level == kFatal) && !first_error[0]) {
    strcpy(first_error, ": ");
    strncat(first_error, message, sizeof first_error - sizeof ": ");
  }
  hil_log("%c %s:%zu] %s", static_cast<char>(level), file, line, message);
}

void et_pal_abort(void) { hil_fail("ExecuTorch aborted%s", first_error); }

void et_pal_init(void) {}

// The request loop does the timing.
et_timestamp_t et_pal_current_ticks(void) { return 0; }
et_tick_ratio_t et_pal_ticks_to_ns_multiplier(void) { return {1, 1}; }

// Only a method without a temporary allocator asks for these, and ours always has one.
void *et_pal_allocate(size_t) { return nullptr; }
void et_pal_free(void *) {}
