// Messages to the host. The formats know %d %i %u %x %p %c %s %f %g and %%, with flags, width,
// precision and the length modifiers hh, h, l, ll, j, t and z.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// Ends the current request with an error reply. The host adds the instruction and its operator.
__attribute__((noreturn, format(printf, 1, 2))) void hil_fail(const char *format, ...);

__attribute__((format(printf, 1, 2))) void hil_log(const char *format, ...);

// As vsnprintf, but returns the length written. Newlib's own lacks %zu on some systems.
size_t hil_format(char *text, size_t capacity, const char *format, va_list args);

#define HIL_REQUIRE(condition, ...) ((condition) ? (void)0 : hil_fail(__VA_ARGS__))

#ifdef __cplusplus
}
#endif
