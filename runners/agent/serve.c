// The request loop: requests are carried out once each and in order, however the link behaves.
#include <setjmp.h>
#include <string.h>

#include "hil/log.h"
#include "hil/port.h"
#include "job.h"
#include "requests.h"

#define MAX_LOG_LINE 256

const hil_agent_config *hil_config;

static hil_frame current;
static jmp_buf request_failed;
static bool handling;
static bool session_open;
static bool broken; // After a fault nothing can be trusted, so every request gets the report.

// Kept until the next request, for a host that did not receive it.
static struct {
  uint8_t type; // 0 before the first request.
  size_t size;
  uint8_t payload[HIL_MAX_PAYLOAD];
} reply;

// Damaged memory is the likelier cause of any failure, so each one reports it.
static void begin_failure(uint8_t type) {
  uint32_t instruction = hil_running_instruction;
  hil_breach breach = hil_job_inspect(HIL_CHECK_ALL);
  memcpy(reply.payload, &instruction, sizeof instruction);
  memcpy(reply.payload + sizeof instruction, &breach, sizeof breach);
  reply.type = type;
  reply.size = sizeof instruction + sizeof breach;
}

static void send_reply(uint32_t number) {
  hil_frame_send(reply.type, number, reply.payload, reply.size);
}

static void break_down(void) {
  broken = true;
  handling = false;
  send_reply(current.number);
}

void hil_agent_report_fault(const hil_fault *fault) {
  if (!hil_config) return;
  begin_failure(HIL_FAULT);
  memcpy(reply.payload + reply.size, fault, sizeof *fault);
  reply.size += sizeof *fault;
  break_down();
}

void hil_fail(const char *format, ...) {
  begin_failure(HIL_ERROR);
  va_list args;
  va_start(args, format);
  reply.size +=
      hil_format((char *)reply.payload + reply.size, HIL_MAX_PAYLOAD - reply.size, format, args);
  va_end(args);
  if (handling) longjmp(request_failed, 1);
  break_down();
  hil_halt();
}

void hil_log(const char *format, ...) {
  char line[MAX_LOG_LINE];
  va_list args;
  va_start(args, format);
  size_t size = hil_format(line, sizeof line, format, args);
  va_end(args);
  hil_frame_send(HIL_LOG, current.number, line, size);
}

static void handle_current(void) {
  handling = session_open = true;
  if (setjmp(request_failed) == 0) {
    reply.size = hil_handle(&current, reply.payload);
    reply.type = HIL_DONE;
  } else {
    session_open = false;
  }
  handling = false;
}

void hil_agent_init(const hil_agent_config *config) { hil_config = config; }

bool hil_agent_is_busy(void) { return handling; }

__attribute__((weak)) bool hil_link_takes(const hil_frame *request) {
  (void)request;
  return false;
}

bool hil_agent_poll(void) {
  hil_frame request;
  if (!hil_config || !hil_frame_receive(&request)) return false;
  if (hil_link_takes(&request)) return true;
  bool repeated = reply.type && request.number == current.number && request.crc == current.crc;
  bool next = session_open && request.number == current.number + 1;
  if (broken) {
    // Our own runner restarts for a new job, unless it never got as far as its first.
    if (request.type == HIL_HELLO && session_open && !repeated) return false;
  } else if (!repeated && !next && request.type != HIL_HELLO) {
    hil_frame_send(HIL_NO_SESSION, request.number, "", 0);
    return true;
  } else if (!repeated) {
    current = request;
    handle_current();
  }
  send_reply(request.number);
  return true;
}
