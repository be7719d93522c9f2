// What the UART drivers share. The HIL_UART_* macros come from the target's `uart` key.
#pragma once

#include "../cortex_m/core.h"
#include "hil/port.h"

#define UART_REGISTER(offset) HIL_REGISTER(HIL_UART_BASE + (offset))

// Clock ticks a bit, times `scale`, rounded.
#define UART_DIVISOR(baud, scale)                                                                  \
  ((uint32_t)(((uint64_t)HIL_UART_CLOCK * (scale) + (baud) / 2) / (baud)))

#define NVIC_ICER(irq) HIL_REGISTER(0xE000E180 + (irq) / 32 * 4)
#define NVIC_ICPR(irq) HIL_REGISTER(0xE000E280 + (irq) / 32 * 4)

// On QEMU, sleeps until the receive interrupt is raised: polling would take a whole host core.
// Silicon keeps polling, since a sleeping core can shut a debug probe out.
static inline void uart_idle(void) {
#ifdef HIL_UART_QEMU_IRQ
  uint32_t exception;
  __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
  DCB_DEMCR |= 1u << 24;                       // Turns the DWT on. QEMU has none, and reads zero.
  if (DWT_CTRL != 0 || exception != 0) return; // No interrupt would wake a fault handler.

  const uint32_t bit = 1u << HIL_UART_QEMU_IRQ % 32;
  __asm__ volatile("cpsid i" ::: "memory");
  NVIC_ISER(HIL_UART_QEMU_IRQ) = bit;
  __asm__ volatile("wfi");
  NVIC_ICER(HIL_UART_QEMU_IRQ) = bit;
  NVIC_ICPR(HIL_UART_QEMU_IRQ) = bit;
  __asm__ volatile("cpsie i" ::: "memory");
#endif
}
