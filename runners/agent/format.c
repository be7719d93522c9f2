// A printf for log lines: no heap, no locale, and the size modifiers that some newlibs lack.
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "hil/log.h"

#define REAL_DECIMALS 6
#define REAL_SCALE 1000000u

typedef struct {
  char *text;
  size_t length, room;
} sink;

typedef struct {
  int width, precision;
  char padding, conversion;
  size_t argument_size;
} directive;

static void put(sink *out, char c) {
  if (out->length < out->room) out->text[out->length++] = c;
}

static void put_text(sink *out, const char *text, int most) {
  for (int i = 0; (most < 0 || i < most) && text[i]; i++) put(out, text[i]);
}

static void put_number(sink *out, uint64_t number, unsigned base, int width, char padding) {
  char digits[20];
  int count = 0;
  do digits[count++] = "0123456789abcdef"[number % base];
  while (number /= base);
  for (; width > count && out->length < out->room; width--) put(out, padding);
  while (count) put(out, digits[--count]);
}

static void put_signed(sink *out, int64_t number, int width, char padding) {
  uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
  if (number < 0) {
    int length = 2;
    for (uint64_t rest = magnitude / 10; rest; rest /= 10) length++;
    // Spaces go before the sign, and zeros after it.
    for (; padding == ' ' && width > length && out->length < out->room; width--) put(out, ' ');
    put(out, '-');
    width--;
  }
  put_number(out, magnitude, 10, width, padding);
}

static void put_real(sink *out, double real) {
  if (real < 0) put(out, '-'), real = -real;
  if (real - real != 0) {
    put_text(out, real > 0 ? "inf" : "nan", -1);
    return;
  }
  int exponent = 0;
  if (real >= 1e9 || (real > 0 && real < 1e-3)) {
    for (; real >= 10; exponent++) real /= 10;
    for (; real < 1; exponent--) real *= 10;
  }
  uint64_t scaled = (uint64_t)(real * REAL_SCALE + 0.5);
  put_number(out, scaled / REAL_SCALE, 10, 0, ' ');
  put(out, '.');
  put_number(out, scaled % REAL_SCALE, 10, REAL_DECIMALS, '0');
  if (exponent) put(out, 'e'), put_signed(out, exponent, 0, ' ');
}

static int parse_count(const char **at, va_list *args) {
  if (**at == '*') return ++*at, va_arg(*args, int);
  int count = 0;
  while (**at >= '0' && **at <= '9') count = count * 10 + (*(*at)++ - '0');
  return count;
}

static directive parse_directive(const char **at, va_list *args) {
  directive found = {.precision = -1, .padding = ' ', .argument_size = sizeof(int)};
  for (; **at && strchr("-+ #0", **at); ++*at)
    if (**at == '0') found.padding = '0';
  found.width = parse_count(at, args);
  if (**at == '.') ++*at, found.precision = parse_count(at, args);
  for (; **at && strchr("hljtz", **at); ++*at) {
    if (**at == 'j' || (**at == 'l' && (*at)[-1] == 'l'))
      found.argument_size = sizeof(int64_t);
    else if (**at != 'h')
      found.argument_size = sizeof(long);
  }
  found.conversion = **at;
  if (**at) ++*at;
  return found;
}

static void put_directive(sink *out, directive how, va_list *args) {
  bool wide = how.argument_size == sizeof(int64_t);
  switch (how.conversion) {
  case 'd':
  case 'i':
    put_signed(out, wide ? va_arg(*args, int64_t) : va_arg(*args, int), how.width, how.padding);
    break;
  case 'u':
  case 'x':
  case 'X':
    put_number(out, wide ? va_arg(*args, uint64_t) : va_arg(*args, unsigned),
               how.conversion == 'u' ? 10 : 16, how.width, how.padding);
    break;
  case 'p':
    put_text(out, "0x", -1);
    put_number(out, (uintptr_t)va_arg(*args, void *), 16, 0, ' ');
    break;
  case 'c': put(out, (char)va_arg(*args, int)); break;
  case 's': {
    const char *text = va_arg(*args, const char *);
    put_text(out, text ? text : "(null)", how.precision);
    break;
  }
  case 'e':
  case 'f':
  case 'g': put_real(out, va_arg(*args, double)); break;
  default: put(out, '%');
  }
}

size_t hil_format(char *text, size_t capacity, const char *format, va_list args) {
  if (capacity == 0) return 0;
  sink out = {text, 0, capacity - 1};
  va_list remaining;
  va_copy(remaining, args);
  while (*format) {
    char c = *format++;
    if (c == '%')
      put_directive(&out, parse_directive(&format, &remaining), &remaining);
    else
      put(&out, c);
  }
  va_end(remaining);
  text[out.length] = 0;
  return out.length;
}
