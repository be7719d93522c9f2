// LPUART1 on PG7 and PG8, which lead to the ST-Link. The core stays on its 4 MHz reset clock.
#include "stm32.h"

#define RCC_AHB2ENR 0x4002104C
#define RCC_APB1ENR1 0x40021058
#define RCC_APB1ENR2 0x4002105C
#define PWR_CR2 0x40007004
#define GPIOG 0x48001800

enum { AHB2_GPIOG = 1 << 6, APB1_PWR = 1 << 28, APB1_LPUART1 = 1 << 0 };
enum { CR2_PORT_G_SUPPLY = 1 << 9, FUNCTION_LPUART1 = 8 };

void hil_board_init(void) {
  stm32_enable(RCC_APB1ENR1, APB1_PWR);
  stm32_enable(PWR_CR2, CR2_PORT_G_SUPPLY);
  stm32_enable(RCC_AHB2ENR, AHB2_GPIOG);
  stm32_enable(RCC_APB1ENR2, APB1_LPUART1);
  stm32_route_pin(GPIOG, 7, FUNCTION_LPUART1);
  stm32_route_pin(GPIOG, 8, FUNCTION_LPUART1);
}
