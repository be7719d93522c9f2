// The UART of the nRF51 and nRF52, without DMA. The board's set-up chooses its pins.
#include "uart.h"

#define TASKS_STARTRX UART_REGISTER(0x000)
#define TASKS_STARTTX UART_REGISTER(0x008)
#define EVENTS_RXDRDY UART_REGISTER(0x108)
#define EVENTS_TXDRDY UART_REGISTER(0x11C)
#define INTENSET UART_REGISTER(0x304)
#define ENABLE UART_REGISTER(0x500)
#define RXD UART_REGISTER(0x518)
#define TXD UART_REGISTER(0x51C)
#define BAUDRATE UART_REGISTER(0x524)

enum { ENABLE_UART = 4, INTEN_RXDRDY = 1 << 2 };

void hil_uart_set_baud(uint32_t baud) {
  // A 32-bit fraction of the clock, of which the top 20 bits count.
  BAUDRATE = (uint32_t)(((uint64_t)baud << 32) / HIL_UART_CLOCK + 0x800) & ~0xFFFu;
}

void hil_uart_init(void) {
  ENABLE = ENABLE_UART;
  hil_uart_set_baud(HIL_UART_BAUD);
  INTENSET = INTEN_RXDRDY;
  TASKS_STARTRX = 1;
  TASKS_STARTTX = 1;
}

uint8_t hil_uart_read(void) {
  while (!EVENTS_RXDRDY) uart_idle();
  EVENTS_RXDRDY = 0; // First, since the read raises it again if another byte waits.
  return (uint8_t)RXD;
}

void hil_uart_write(uint8_t byte) {
  EVENTS_TXDRDY = 0;
  TXD = byte;
  while (!EVENTS_TXDRDY) continue;
}
