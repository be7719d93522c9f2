// The older STM32 USART, with one data register: the F1, F2, F4 and L1 series.
#include "uart.h"

#define SR UART_REGISTER(0x00)
#define DR UART_REGISTER(0x04)
#define BRR UART_REGISTER(0x08)
#define CR1 UART_REGISTER(0x0C)

enum { SR_RXNE = 1 << 5, SR_TXE = 1 << 7 };
enum { CR1_RE = 1 << 2, CR1_TE = 1 << 3, CR1_RXNEIE = 1 << 5, CR1_UE = 1 << 13 };

_Static_assert(UART_DIVISOR(HIL_UART_BAUD, 1) >= 16, "uart.baud is too high for uart.clock");

void hil_uart_set_baud(uint32_t baud) {
  BRR = UART_DIVISOR(baud, 1);
  CR1 = CR1_UE | CR1_TE | CR1_RE | CR1_RXNEIE;
}

void hil_uart_init(void) { hil_uart_set_baud(HIL_UART_BAUD); }

// Reading the status and then the data also clears an overrun.
uint8_t hil_uart_read(void) {
  while (!(SR & SR_RXNE)) uart_idle();
  return (uint8_t)DR;
}

void hil_uart_write(uint8_t byte) {
  while (!(SR & SR_TXE)) continue;
  DR = byte;
}
