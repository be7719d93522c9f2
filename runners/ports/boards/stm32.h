// Clock gates and pins, which work alike across the STM32 series.
#pragma once

#include "../cortex_m/core.h"
#include "hil/port.h"

static inline void stm32_enable(uint32_t address, uint32_t bits) {
  HIL_REGISTER(address) |= bits;
  (void)HIL_REGISTER(address); // The read waits until the write has taken effect.
}

static inline void stm32_set_field(uint32_t address, unsigned index, unsigned bits,
                                   uint32_t value) {
  uint32_t mask = ((1u << bits) - 1) << index * bits;
  HIL_REGISTER(address) = (HIL_REGISTER(address) & ~mask) | value << index * bits;
}

// Touches only this pin's fields: others on the port may carry SWD.
static inline void stm32_route_pin(uint32_t port, unsigned pin, unsigned function) {
  enum { MODER = 0x00, PUPDR = 0x0C, AFR = 0x20, MODE_ALTERNATE = 2, PULL_UP = 1 };
  stm32_set_field(port + AFR + pin / 8 * 4, pin % 8, 4, function);
  stm32_set_field(port + PUPDR, pin, 2, PULL_UP);
  stm32_set_field(port + MODER, pin, 2, MODE_ALTERNATE);
}
