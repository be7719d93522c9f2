// The newer STM32 USART and the LPUART, with a data register each way: F7, G4, H7, L4 and U5.
#include "uart.h"

#define CR1 UART_REGISTER(0x00)
#define CR3 UART_REGISTER(0x08)
#define BRR UART_REGISTER(0x0C)
#define ISR UART_REGISTER(0x1C)
#define RDR UART_REGISTER(0x24)
#define TDR UART_REGISTER(0x28)

#ifdef HIL_UART_STM32_LPUART
enum { BRR_SCALE = 256, FEWEST_TICKS_A_BIT = 3 };
#else
enum { BRR_SCALE = 1, FEWEST_TICKS_A_BIT = 16 };
#endif

enum { CR1_UE = 1 << 0, CR1_RE = 1 << 2, CR1_TE = 1 << 3, CR1_RXNEIE = 1 << 5 };
enum { CR3_OVRDIS = 1 << 12 };
enum { ISR_RXNE = 1 << 5, ISR_TXE = 1 << 7 };

_Static_assert(UART_DIVISOR(HIL_UART_BAUD, 1) >= FEWEST_TICKS_A_BIT,
               "uart.baud is too high for uart.clock");

void hil_uart_set_baud(uint32_t baud) {
  CR1 = 0;
  CR3 = CR3_OVRDIS; // Otherwise an overrun stops reception until it is acknowledged.
  BRR = UART_DIVISOR(baud, BRR_SCALE);
  CR1 = CR1_UE | CR1_TE | CR1_RE | CR1_RXNEIE;
}

void hil_uart_init(void) { hil_uart_set_baud(HIL_UART_BAUD); }

uint8_t hil_uart_read(void) {
  while (!(ISR & ISR_RXNE)) uart_idle();
  return (uint8_t)RDR;
}

void hil_uart_write(uint8_t byte) {
  while (!(ISR & ISR_TXE)) continue;
  TDR = byte;
}
