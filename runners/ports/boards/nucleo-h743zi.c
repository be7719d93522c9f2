// USART3 on PD8 and PD9, which lead to the ST-Link. The core stays on its 64 MHz reset clock.
#include "stm32.h"

#define PWR_CSR1 HIL_REGISTER(0x58024804)
#define PWR_CR3 HIL_REGISTER(0x5802480C)
#define DBGMCU_IDCODE HIL_REGISTER(0x5C001000)
#define AXI_SRAM_ISSUING HIL_REGISTER(0x51008108)
#define RCC_AHB2ENR 0x580244DC
#define RCC_AHB4ENR 0x580244E0
#define RCC_APB1LENR 0x580244E8
#define GPIOD 0x58020C00
#define AHB2_D2_SRAMS (7u << 29)

enum { AHB4_GPIOD = 1 << 3, APB1L_USART3 = 1 << 18, FUNCTION_USART3 = 7 };
enum { CR3_LDO = 1 << 1, CSR1_VOLTAGE_READY = 1 << 13 };
enum { FIRST_MENDED_REVISION = 0x2000, ONE_READ_AT_A_TIME = 1 };

void hil_board_init(void) {
  // The chip stays in its start-up mode until the supply is chosen. The Nucleo uses the LDO.
  PWR_CR3 |= CR3_LDO;
  while (!(PWR_CSR1 & CSR1_VOLTAGE_READY)) continue;
  // An erratum of revision Y: overlapping reads of the AXI SRAM can return wrong data.
  if (DBGMCU_IDCODE >> 16 < FIRST_MENDED_REVISION) AXI_SRAM_ISSUING = ONE_READ_AT_A_TIME;

  stm32_enable(RCC_AHB2ENR, AHB2_D2_SRAMS);
  stm32_enable(RCC_AHB4ENR, AHB4_GPIOD);
  stm32_enable(RCC_APB1LENR, APB1L_USART3);
  stm32_route_pin(GPIOD, 8, FUNCTION_USART3);
  stm32_route_pin(GPIOD, 9, FUNCTION_USART3);
}
