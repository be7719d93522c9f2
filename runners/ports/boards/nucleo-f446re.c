// USART2 on PA2 and PA3, which lead to the ST-Link. The core stays on its 16 MHz reset clock.
#include "stm32.h"

#define RCC_AHB1ENR 0x40023830
#define RCC_APB1ENR 0x40023840
#define GPIOA 0x40020000

enum { AHB1_GPIOA = 1 << 0, APB1_USART2 = 1 << 17, FUNCTION_USART2 = 7 };

void hil_board_init(void) {
  stm32_enable(RCC_AHB1ENR, AHB1_GPIOA);
  stm32_enable(RCC_APB1ENR, APB1_USART2);
  stm32_route_pin(GPIOA, 2, FUNCTION_USART2);
  stm32_route_pin(GPIOA, 3, FUNCTION_USART2);
}
