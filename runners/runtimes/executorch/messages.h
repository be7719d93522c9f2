// How ExecuTorch's complaints reach the host.
#pragma once

#include <executorch/runtime/platform/platform.h>

namespace hil {

// The platform layer calls these two, from hook_platform() on.
void report_message(et_pal_log_level_t level, const char *file, size_t line, const char *message);
[[noreturn]] void report_abort();
void hook_platform();

// Until this is called, ExecuTorch's log lines are dropped: its static constructors run before the
// wire is open.
void start_logging();

// The first error that ExecuTorch has logged since forget_cause(), as ": text", or "". Later lines
// only tell how the error travelled up.
const char *cause();
void forget_cause();

} // namespace hil
