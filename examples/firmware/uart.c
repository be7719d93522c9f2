// UART0, whose receive interrupt fills a ring.
#include "app.h"

#define UART(offset) REGISTER(0x59303000 + (offset))
#define DATA UART(0x00)
#define STATE UART(0x04)
#define CTRL UART(0x08)
#define INTCLEAR UART(0x0C)
#define BAUDDIV UART(0x10)
#define NVIC_ISER1 REGISTER(0xE000E104)

enum { TX_FULL = 1, RX_FULL = 2, RX_INTERRUPT = 2, TX_RX_AND_INTERRUPT = 0xB, RX_IRQ = 33 };

// It holds a whole frame of the agent's, however late the main loop comes.
static volatile uint8_t ring[2048];
static volatile uint32_t written, taken;

void UART0_IRQHandler(void) {
  INTCLEAR = RX_INTERRUPT;
  while (STATE & RX_FULL) {
    uint8_t byte = (uint8_t)DATA;
    if (written - taken < sizeof ring) ring[written++ % sizeof ring] = byte;
  }
}

void uart_init(void) {
  BAUDDIV = 25000000 / 115200;
  CTRL = TX_RX_AND_INTERRUPT;
  NVIC_ISER1 = 1u << RX_IRQ % 32;
}

bool uart_has_input(void) { return taken != written; }

int uart_read(void) { return uart_has_input() ? ring[taken++ % sizeof ring] : -1; }

void uart_write(const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    while (STATE & TX_FULL) continue;
    DATA = bytes[i];
  }
}
