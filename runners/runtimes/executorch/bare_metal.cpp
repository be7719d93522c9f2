// What ExecuTorch's libraries need from the C and C++ libraries, where there is no system below.
// Link with --wrap for vsnprintf and snprintf.
#include "arena.h"
#include "hil/log.h"

#include <new>
#include <stdlib.h>
#include <string.h>

extern "C" {

// ExecuTorch's log lines are full of %zu, which newlib may not know: the arguments would shift.
int __wrap_vsnprintf(char *text, size_t capacity, const char *format, va_list args) {
  return capacity ? static_cast<int>(hil_format(text, capacity, format, args)) : 0;
}

int __wrap_snprintf(char *text, size_t capacity, const char *format, ...) {
  va_list args;
  va_start(args, format);
  const int length = __wrap_vsnprintf(text, capacity, format, args);
  va_end(args);
  return length;
}

// The random kernels seed themselves from here. There is no entropy, and a test should repeat.
int getentropy(void *buffer, size_t size) {
  memset(buffer, 0x5A, size);
  return 0;
}

} // extern "C"

// A delegate makes its handle this way, and frees it only when the method is destroyed, which ours
// never are. In the work memory it is counted, and is gone at the next load.
void *operator new(size_t size, const std::nothrow_t &) noexcept {
  return hil::work.take_lasting(size, alignof(max_align_t));
}

void operator delete(void *block) noexcept {
  if (!hil::work.holds(block)) free(block);
}

void operator delete(void *block, size_t) noexcept { operator delete(block); }
