// The vector table, the way from reset to main(), and faults.
#include <string.h>

#include "app.h"

#define SCB_VTOR REGISTER(0xE000ED08)
#define SCB_AIRCR REGISTER(0xE000ED0C)
#define SCB_CPACR REGISTER(0xE000ED88)
#define UART0_RX_VECTOR (16 + 33)

typedef void (*handler)(void);

extern uint8_t data_load[], data_start[], data_end[], bss_start[], bss_end[];
extern handler constructors_start[], constructors_end[];

int main(void);
void Reset_Handler(void), HardFault_Handler(void), SysTick_Handler(void), UART0_IRQHandler(void);

// Start files would have these, for C++.
void *__dso_handle;
void _fini(void) {}

__attribute__((section(".isr_vector"), used)) static const handler vectors[] = {
    [0] = (handler)stack_top,
    [1] = Reset_Handler,
    [3] = HardFault_Handler,
    [15] = SysTick_Handler,
    [UART0_RX_VECTOR] = UART0_IRQHandler,
};

__attribute__((noinline)) static void start(void) {
  memcpy(data_start, data_load, data_end - data_start);
  memset(bss_start, 0, bss_end - bss_start);
  for (handler *constructor = constructors_start; constructor < constructors_end; constructor++)
    (*constructor)();
  main();
}

void Reset_Handler(void) {
  SCB_VTOR = (uint32_t)vectors;
  SCB_CPACR |= 0xFu << 20; // The FPU and Helium.
  __asm__ volatile("dsb\n isb" ::: "memory");
  start();
}

__attribute__((used)) static void on_fault(const uint32_t *stacked) {
  testing_fault(stacked);
  SCB_AIRCR = 0x05FA0004; // Resets the chip.
  for (;;) continue;
}

__attribute__((naked)) void HardFault_Handler(void) { __asm__("mov r0, sp\n b on_fault"); }
