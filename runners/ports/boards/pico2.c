// UART0 on GP0 and GP1. The core and the UART run straight from the 12 MHz crystal.
#include "../cortex_m/core.h"
#include "hil/port.h"

#define CLK_REF_CTRL HIL_REGISTER(0x40010030)
#define CLK_REF_DIV HIL_REGISTER(0x40010034)
#define CLK_REF_SELECTED HIL_REGISTER(0x40010038)
#define CLK_SYS_CTRL HIL_REGISTER(0x4001003C)
#define CLK_SYS_DIV HIL_REGISTER(0x40010040)
#define CLK_SYS_SELECTED HIL_REGISTER(0x40010044)
#define CLK_PERI_CTRL HIL_REGISTER(0x40010048)
#define RESETS_RESET HIL_REGISTER(0x40020000)
#define RESETS_DONE HIL_REGISTER(0x40020008)
#define GPIO_CTRL(pin) HIL_REGISTER(0x40028004 + 8 * (pin))
#define PAD(pin) HIL_REGISTER(0x40038004 + 4 * (pin))
#define XOSC_CTRL HIL_REGISTER(0x40048000)
#define XOSC_STATUS HIL_REGISTER(0x40048004)
#define XOSC_STARTUP HIL_REGISTER(0x4004800C)
#define XOSC_STABLE (1u << 31)

enum { XOSC_1_TO_15_MHZ = 0xAA0, XOSC_ENABLE = 0xFAB << 12, XOSC_6_MS = 282 };
enum { REF_FROM_XOSC = 2, SYS_FROM_AUX = 1, SYS_REF_SELECTED = 1, UNDIVIDED = 1 << 16 };
enum { PERI_ENABLE_FROM_SYS = 1 << 11 };
enum { RESET_IO_BANK0 = 1 << 6, RESET_PADS_BANK0 = 1 << 9, RESET_UART0 = 1 << 26 };
enum { PAD_PULL_DOWN = 1 << 2, PAD_PULL_UP = 1 << 3, PAD_INPUT = 1 << 6, PAD_ISOLATE = 1 << 8 };
enum { FUNCTION_UART = 2 };

// The boot ROM starts only an image that describes itself in its first 4 KiB.
__attribute__((section(".boot"), used)) static const uint32_t image_definition[] = {
    0xFFFFDED3, // Start marker.
    0x10210142, // A secure Arm executable for the RP2350.
    0x000001FF, // The last item, after one word of items.
    0,          // No other block follows.
    0xAB123579, // End marker.
};

static void run_from_crystal(void) {
  XOSC_STARTUP = XOSC_6_MS;
  XOSC_CTRL = XOSC_ENABLE | XOSC_1_TO_15_MHZ;
  while (!(XOSC_STATUS & XOSC_STABLE)) continue;

  CLK_REF_CTRL = REF_FROM_XOSC;
  while (CLK_REF_SELECTED != 1u << REF_FROM_XOSC) continue;
  CLK_SYS_CTRL &= ~SYS_FROM_AUX;
  while (CLK_SYS_SELECTED != SYS_REF_SELECTED) continue;
  CLK_REF_DIV = UNDIVIDED;
  CLK_SYS_DIV = UNDIVIDED;
  CLK_PERI_CTRL = PERI_ENABLE_FROM_SYS;
}

void hil_board_init(void) {
  run_from_crystal();

  const uint32_t blocks = RESET_IO_BANK0 | RESET_PADS_BANK0 | RESET_UART0;
  RESETS_RESET &= ~blocks;
  while ((RESETS_DONE & blocks) != blocks) continue;
  for (int pin = 0; pin < 2; pin++) {
    GPIO_CTRL(pin) = FUNCTION_UART;
    PAD(pin) = (PAD(pin) | PAD_INPUT | PAD_PULL_UP) & ~(PAD_ISOLATE | PAD_PULL_DOWN);
  }
}
