// A plain application around an exported model. It says how its self-test went, and how deep its
// stack got, and ends QEMU.
#include <stdlib.h>
#include <string.h>

#include "model.h"

#ifdef __arm__
extern uint8_t stack_bottom[], stack_top[];

static void semihost(int operation, const void *argument) {
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void say(int number) {
  char digits[12];
  semihost(0x04, itoa(number, digits, 10));
  semihost(0x04, "\n");
}

void SysTick_Handler(void) {}
void UART0_IRQHandler(void) {}
void testing_fault(void) { semihost(0x18, NULL); }

int main(void) {
  memset(stack_bottom, 0xA5, stack_top - stack_bottom - 256);
  say(model_self_test());
  const uint8_t *deepest = stack_bottom;
  while (*deepest == 0xA5) deepest++;
  say(stack_top - deepest);
  semihost(0x18, (void *)0x20026);
}
#else
int main(void) { return model_self_test(); }
#endif
