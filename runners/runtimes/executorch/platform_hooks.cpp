// In a user's firmware, which has a platform layer of its own. While the agent works, ExecuTorch's
// log lines and aborts go to the host instead.
#include "hil/port.h"
#include "messages.h"

using executorch::runtime::PalImpl;

void hil::hook_platform() {
  static PalImpl theirs;
  if (theirs.abort) return;
  theirs = *executorch::runtime::get_pal_impl();
  PalImpl ours = {};
  ours.source_filename = __FILE__;
  ours.abort = [] { hil_agent_is_busy() ? report_abort() : theirs.abort(); };
  ours.emit_log_message = [](et_timestamp_t time, et_pal_log_level_t level, const char *file,
                             const char *function, size_t line, const char *message, size_t size) {
    if (hil_agent_is_busy()) return report_message(level, file, line, message);
    theirs.emit_log_message(time, level, file, function, line, message, size);
  };
  executorch::runtime::register_pal(ours);
}
