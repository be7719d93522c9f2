// The link as two files on the host, the one form that every FVP supports.
#include "hil/semihosting.h"

#include "hil/port.h"

enum { SYS_OPEN = 1, SYS_CLOSE = 2, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT = 0x18 };
enum { READ_BINARY = 1, WRITE_BINARY = 5 };

#define APPLICATION_EXIT 0x20026
#define OPEN_FAILED UINTPTR_MAX

static const char request_file[] = "requests.bin", reply_file[] = "replies.bin";
// If it exists, the simulator serves more jobs, and its host resets it for the next.
static const char stay_file[] = "stay-up";
static uintptr_t requests, replies;

static uintptr_t call_host(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static uintptr_t call_with(uintptr_t operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  volatile uintptr_t block[] = {a, b, c};
  return call_host(operation, (uintptr_t)block);
}

void hil_link_open(void) {
  requests = call_with(SYS_OPEN, (uintptr_t)request_file, READ_BINARY, sizeof request_file - 1);
  replies = call_with(SYS_OPEN, (uintptr_t)reply_file, WRITE_BINARY, sizeof reply_file - 1);
}

int hil_link_read(void) {
  static uint8_t buffer[1024];
  static size_t next, filled;
  if (next == filled) {
    uintptr_t unread = call_with(SYS_READ, requests, (uintptr_t)buffer, sizeof buffer);
    if (unread >= sizeof buffer) return -1;
    next = 0;
    filled = sizeof buffer - unread;
  }
  return buffer[next++];
}

void hil_link_write(const uint8_t *bytes, size_t size) {
  call_with(SYS_WRITE, replies, (uintptr_t)bytes, size);
}

void hil_link_close(void) {
  uintptr_t sign = call_with(SYS_OPEN, (uintptr_t)stay_file, READ_BINARY, sizeof stay_file - 1);
  if (sign != OPEN_FAILED) call_with(SYS_CLOSE, sign, 0, 0);
  call_with(SYS_CLOSE, requests, 0, 0);
  call_with(SYS_CLOSE, replies, 0, 0);
  if (sign == OPEN_FAILED) call_host(SYS_EXIT, APPLICATION_EXIT);
  for (;;) {
  }
}

int hil_semihosting_read(void) {
  static bool is_open;
  if (!is_open) hil_link_open();
  is_open = true;
  int byte = hil_link_read();
  if (byte < 0) hil_link_close();
  return byte;
}

void hil_semihosting_write(const uint8_t *bytes, size_t size) { hil_link_write(bytes, size); }
