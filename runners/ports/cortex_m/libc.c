// The little that newlib and libstdc++ need, without their console and semihosting support.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

#include "hil/log.h"

extern uint8_t hil_heap_start[], hil_heap_end[];

void *__dso_handle;

void *_sbrk(ptrdiff_t increment) {
  static uint8_t *end = hil_heap_start;
  if (increment > hil_heap_end - end) {
    errno = ENOMEM;
    return (void *)-1;
  }
  end += increment;
  return end - increment;
}

void abort(void) { hil_fail("abort() was called"); }

void _exit(int status) { hil_fail("exit(%d) was called", status); }

void _fini(void) {}

void __assert_func(const char *file, int line, const char *function, const char *condition) {
  hil_fail("%s:%d: %s: assertion failed: %s", file, line, function, condition);
}
