// How ExecuTorch's complaints reach the host.
#pragma once

namespace hil {

// Until this is called, ExecuTorch's log lines are dropped: its static constructors run before the
// wire is open.
void start_logging();

// The first error that ExecuTorch has logged since forget_cause(), as ": text", or "". Later lines
// only tell how the error travelled up.
const char *cause();
void forget_cause();

} // namespace hil
