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

// Returns the remainder. The C library's 64-bit division and its doubles would double the agent.
__attribute__((noinline)) static unsigned divide(uint64_t *number, unsigned divisor) {
  unsigned rest = 0;
  for (int bit = 0; bit < 64; bit++) {
    rest = rest << 1 | (unsigned)(*number >> 63);
    *number <<= 1;
    if (rest >= divisor) rest -= divisor, ++*number;
  }
  return rest;
}

static int count_digits(uint64_t number) {
  int count = 0;
  do count++, divide(&number, 10);
  while (number);
  return count;
}

static void put_number(sink *out, uint64_t number, unsigned base, int width, char padding) {
  char digits[20];
  int count = 0;
  do digits[count++] = "0123456789abcdef"[divide(&number, base)];
  while (number);
  for (; width > count && out->length < out->room; width--) put(out, padding);
  while (count) put(out, digits[--count]);
}

static void put_signed(sink *out, int64_t number, int width, char padding) {
  uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
  if (number < 0) {
    int length = 1 + count_digits(magnitude);
    // Spaces go before the sign, and zeros after it.
    for (; padding == ' ' && width > length && out->length < out->room; width--) put(out, ' ');
    put(out, '-');
    width--;
  }
  put_number(out, magnitude, 10, width, padding);
}

static void put_real(sink *out, double real) {
  const uint64_t hidden_bit = 1ull << 52, nearly_full = 1ull << 60;
  uint64_t bits;
  memcpy(&bits, &real, sizeof bits);
  uint64_t digits = bits & (hidden_bit - 1);
  int twos = (int)(bits >> 52 & 0x7FF), tens = 0;
  if (bits >> 63) put(out, '-');
  if (twos == 0x7FF) {
    put_text(out, digits ? "nan" : "inf", -1);
    return;
  }
  digits = twos ? digits | hidden_bit : digits << 1;
  // The value is digits * 2^twos * 10^tens throughout.
  for (twos = digits ? twos - 1075 : 0; twos;) {
    if (digits >= nearly_full)
      twos > 0 ? (divide(&digits, 10), tens++) : (digits >>= 1, twos++);
    else
      twos > 0 ? (digits <<= 1, twos--) : (digits *= 10, tens--);
  }
  int exponent = tens + count_digits(digits) - 1;
  if (exponent >= -3 && exponent < 9) exponent = 0;
  unsigned dropped = 0;
  for (tens -= exponent; tens < -REAL_DECIMALS; tens++) dropped = divide(&digits, 10);
  digits += dropped >= 5;
  unsigned decimals = divide(&digits, REAL_SCALE);
  put_number(out, digits, 10, 0, ' ');
  put(out, '.');
  put_number(out, decimals, 10, REAL_DECIMALS, '0');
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
