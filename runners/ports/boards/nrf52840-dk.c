// UART0 on P0.06 and P0.08, which lead to the J-Link.
#include "../cortex_m/core.h"
#include "hil/port.h"

#define FICR_PART HIL_REGISTER(0x10000130)
#define FICR_REVISION HIL_REGISTER(0x10000134)
#define UICR_APPROTECT HIL_REGISTER(0x10001208)
#define APPROTECT_DISABLE HIL_REGISTER(0x40000558)
#define CLOCK_TASKS_HFCLKSTART HIL_REGISTER(0x40000000)
#define CLOCK_EVENTS_HFCLKSTARTED HIL_REGISTER(0x40000100)
#define UART0_PSEL_TXD HIL_REGISTER(0x4000250C)
#define UART0_PSEL_RXD HIL_REGISTER(0x40002514)
#define P0_OUTSET HIL_REGISTER(0x50000508)
#define P0_DIRSET HIL_REGISTER(0x50000518)
#define P0_PIN_CNF(pin) HIL_REGISTER(0x50000700 + 4 * (pin))

enum { RTS_PIN = 5, TX_PIN = 6, RX_PIN = 8, CONNECTED_INPUT = 0 };
enum { PART_NRF52840 = 8, FIRST_SELF_LOCKING_REVISION = 5 };

void hil_board_init(void) {
  // Newer chips lock their debug port at every reset, until the firmware repeats the UICR's choice.
  if (FICR_PART == PART_NRF52840 && FICR_REVISION >= FIRST_SELF_LOCKING_REVISION)
    APPROTECT_DISABLE = UICR_APPROTECT;

  // The internal oscillator is too imprecise for a UART.
  CLOCK_TASKS_HFCLKSTART = 1;
  while (!CLOCK_EVENTS_HFCLKSTARTED) continue;

  // RTS stays low, so that the J-Link sends even if it has turned flow control on.
  P0_OUTSET = 1u << TX_PIN;
  P0_DIRSET = 1u << TX_PIN | 1u << RTS_PIN;
  P0_PIN_CNF(RX_PIN) = CONNECTED_INPUT;
  UART0_PSEL_TXD = TX_PIN;
  UART0_PSEL_RXD = RX_PIN;
}
