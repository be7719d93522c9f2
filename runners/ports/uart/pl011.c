// Arm's PL011 UART, as in the RP2040 and RP2350.
#include "uart.h"

#define DR UART_REGISTER(0x00)
#define FR UART_REGISTER(0x18)
#define IBRD UART_REGISTER(0x24)
#define FBRD UART_REGISTER(0x28)
#define LCR_H UART_REGISTER(0x2C)
#define CR UART_REGISTER(0x30)
#define IMSC UART_REGISTER(0x38)

enum { FR_RX_EMPTY = 1 << 4, FR_TX_FULL = 1 << 5 };
enum { LCR_H_FIFOS = 1 << 4, LCR_H_8_BITS = 3 << 5 };
enum { CR_ENABLE = 1 << 0, CR_TX = 1 << 8, CR_RX = 1 << 9 };
enum { IMSC_RX = 1 << 4, IMSC_RX_TIMEOUT = 1 << 6 };

_Static_assert(UART_DIVISOR(HIL_UART_BAUD, 1) >= 16, "uart.baud is too high for uart.clock");

void hil_uart_set_baud(uint32_t baud) {
  const uint32_t sixty_fourths = UART_DIVISOR(baud, 64 / 16); // A bit is sampled 16 times.
  CR = 0;
  IBRD = sixty_fourths / 64;
  FBRD = sixty_fourths % 64;
  LCR_H = LCR_H_8_BITS | LCR_H_FIFOS; // Also latches the divisor.
  IMSC = IMSC_RX | IMSC_RX_TIMEOUT;
  CR = CR_ENABLE | CR_TX | CR_RX;
}

void hil_uart_init(void) { hil_uart_set_baud(HIL_UART_BAUD); }

uint8_t hil_uart_read(void) {
  while (FR & FR_RX_EMPTY) uart_idle();
  return (uint8_t)DR;
}

void hil_uart_write(uint8_t byte) {
  while (FR & FR_TX_FULL) continue;
  DR = byte;
}
