// A main loop that sleeps between interrupts, and prints on its console twice a second.
#include <stdlib.h>
#include <string.h>

#include "app.h"

#define HEARTBEAT_MILLISECONDS 500

static void print(const char *text) { uart_write((const uint8_t *)text, strlen(text)); }

static void print_milliseconds(const char *label, uint32_t number) {
  char digits[11];
  print(label);
  print(utoa(number, digits, 10));
  print(" ms");
}

static void sleep_if_idle(void) {
  __asm__ volatile("cpsid i" ::: "memory");
  if (!uart_has_input()) __asm__ volatile("wfi");
  __asm__ volatile("cpsie i" ::: "memory");
}

int main(void) {
  tick_init();
  uart_init();
  testing_init();
  print("The application has started.\r\n");
  for (uint32_t last_heartbeat = 0, longest_poll = 0;; sleep_if_idle()) {
    uint32_t before = tick_milliseconds();
    testing_poll();
    uint32_t now = tick_milliseconds();
    if (now - before > longest_poll) longest_poll = now - before;
    if (now - last_heartbeat < HEARTBEAT_MILLISECONDS) continue;
    last_heartbeat = now;
    print_milliseconds("Up for ", now);
    print_milliseconds(", and the longest poll took ", longest_poll);
    print(".\r\n");
  }
}
