// Arm's CMSDK UART, as on the MPS2 and MPS3.
#include "uart.h"

#define DATA UART_REGISTER(0x00)
#define STATE UART_REGISTER(0x04)
#define CTRL UART_REGISTER(0x08)
#define INTCLEAR UART_REGISTER(0x0C)
#define BAUDDIV UART_REGISTER(0x10)

enum { STATE_TX_FULL = 1 << 0, STATE_RX_FULL = 1 << 1 };
enum { CTRL_TX = 1 << 0, CTRL_RX = 1 << 1, CTRL_RX_INTERRUPT = 1 << 3 };
enum { INTCLEAR_RX = 1 << 1 };

_Static_assert(UART_DIVISOR(HIL_UART_BAUD, 1) >= 16, "uart.baud is too high for uart.clock");

void hil_uart_set_baud(uint32_t baud) {
  BAUDDIV = UART_DIVISOR(baud, 1);
  CTRL = CTRL_TX | CTRL_RX | CTRL_RX_INTERRUPT;
}

void hil_uart_init(void) { hil_uart_set_baud(HIL_UART_BAUD); }

uint8_t hil_uart_read(void) {
  while (!(STATE & STATE_RX_FULL)) uart_idle();
  INTCLEAR = INTCLEAR_RX;
  return (uint8_t)DATA;
}

void hil_uart_write(uint8_t byte) {
  while (STATE & STATE_TX_FULL) continue;
  DATA = byte;
}
