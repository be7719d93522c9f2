// USART3 on PD8 and PD9, which lead to the ST-Link. The core stays on its 64 MHz reset clock.
#include "stm32.h"

#define RCC_AHB2ENR 0x580244DC
#define RCC_AHB4ENR 0x580244E0
#define RCC_APB1LENR 0x580244E8
#define GPIOD 0x58020C00
#define AHB2_D2_SRAMS (7u << 29)

enum { AHB4_GPIOD = 1 << 3, APB1L_USART3 = 1 << 18, FUNCTION_USART3 = 7 };

void hil_board_init(void) {
  stm32_enable(RCC_AHB2ENR, AHB2_D2_SRAMS);
  stm32_enable(RCC_AHB4ENR, AHB4_GPIOD);
  stm32_enable(RCC_APB1LENR, APB1L_USART3);
  stm32_route_pin(GPIOD, 8, FUNCTION_USART3);
  stm32_route_pin(GPIOD, 9, FUNCTION_USART3);
}
