#include "messages.h"

#include "hil/log.h"

#include <string.h>

namespace {

bool logging;
char first_error[200];

} // namespace

void hil::start_logging() {
  hook_platform();
  logging = true;
}

const char *hil::cause() { return first_error; }
void hil::forget_cause() { first_error[0] = '\0'; }

void hil::report_message(et_pal_log_level_t level, const char *file, size_t line,
                         const char *message) {
  // A failed kernel is followed by such a line for each argument, which would bury the cause.
  if (strstr(message, " with type id ")) return;
  if ((level == kError || level == kFatal) && !first_error[0]) {
    strcpy(first_error, ": ");
    strncat(first_error, message, sizeof first_error - sizeof ": ");
  }
  if (logging) hil_log("%c %s:%zu] %s", static_cast<char>(level), file, line, message);
}

void hil::report_abort() { hil_fail("ExecuTorch aborted%s", first_error); }
