// The request loop: requests are carried out once each and in order, however the link behaves.
#include <setjmp.h>
#include <string.h>

#include "hil/log.h"
#include "hil/port.h"
#include "job.h"
#include "requests.h"

#define MAX_LOG_LINE 256

static hil_frame current;
static jmp_buf request_failed;
static bool handling;
static bool session_open;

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

// After a fault nothing can be trusted, so every request gets the report until a new job starts.
__attribute__((noreturn)) static void repeat_reply_until_restart(void) {
  uint32_t number = current.number;
  for (;;) {
    hil_frame_send(reply.type, number, reply.payload, reply.size);
    hil_frame request;
    if (!hil_frame_receive(&request)) hil_link_close();
    if (request.type == HIL_HELLO && session_open && request.number != current.number)
      hil_link_close();
    number = request.number;
  }
}

void hil_report_fault(const hil_fault *fault) {
  begin_failure(HIL_FAULT);
  memcpy(reply.payload + reply.size, fault, sizeof *fault);
  reply.size += sizeof *fault;
  repeat_reply_until_restart();
}

void hil_fail(const char *format, ...) {
  begin_failure(HIL_ERROR);
  va_list args;
  va_start(args, format);
  reply.size +=
      hil_format((char *)reply.payload + reply.size, HIL_MAX_PAYLOAD - reply.size, format, args);
  va_end(args);
  if (!handling) repeat_reply_until_restart();
  longjmp(request_failed, 1);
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

void hil_serve(void) {
  hil_frame request;
  while (hil_frame_receive(&request)) {
    bool repeated = reply.type && request.number == current.number && request.crc == current.crc;
    bool next = session_open && request.number == current.number + 1;
    if (!repeated && !next && request.type != HIL_HELLO) {
      hil_frame_send(HIL_NO_SESSION, request.number, "", 0);
      continue;
    }
    if (!repeated) {
      current = request;
      handle_current();
    }
    hil_frame_send(reply.type, current.number, reply.payload, reply.size);
  }
  hil_link_close();
}
