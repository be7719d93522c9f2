// The vector table and the way from reset to the request loop.
#include <string.h>

#include "core.h"
#include "hil/log.h"
#include "hil/port.h"

#define SYSTEM_VECTORS 16
#define IRQ_VECTORS 64
#define CPACR_FULL_FPU_ACCESS 0x00F00000u
#define CCR_TRAP_UNALIGNED (1u << 3)
#define CCR_LOOP_CACHE (1u << 19)

typedef void (*handler)(void);

extern uint8_t hil_data_load[], hil_data_start[], hil_data_end[], hil_bss_start[], hil_bss_end[];
extern handler hil_init_array_start[], hil_init_array_end[];

static handler irq_handler;

__attribute__((weak)) void hil_board_init(void) {}

void hil_irq_attach(uint32_t irq, handler attached) {
  HIL_REQUIRE(irq < IRQ_VECTORS, "interrupt %u is past the vector table", (unsigned)irq);
  irq_handler = attached;
  NVIC_ISER(irq) = 1u << irq % 32;
}

static void dispatch_irq(void) {
  if (!irq_handler) __builtin_trap();
  irq_handler();
}

// Apart from hil_reset(), so that no floating-point instruction is moved before the FPU is on.
__attribute__((noinline, noreturn)) static void start(void) {
  hil_board_init();
  memcpy(hil_data_start, hil_data_load, hil_data_end - hil_data_start);
  memset(hil_bss_start, 0, hil_bss_end - hil_bss_start);
  hil_runner_open(hil_stack_guard, (uint8_t *)hil_stack_top - (uint8_t *)hil_stack_guard);
  for (handler *constructor = hil_init_array_start; constructor < hil_init_array_end; constructor++)
    (*constructor)();
  hil_runner_serve();
}

void hil_reset(void);

__attribute__((section(".vectors"), used))
const handler hil_vectors[SYSTEM_VECTORS + IRQ_VECTORS] = {
    [0] = (handler)hil_stack_top,
    [1] = hil_reset,
    [2 ... 14] = hil_fault_entry,
    [15] = hil_systick_handler,
    [SYSTEM_VECTORS... SYSTEM_VECTORS + IRQ_VECTORS - 1] = dispatch_irq,
};

__attribute__((used, noreturn)) static void configure_core(void) {
  SCB_VTOR = (uint32_t)hil_vectors;
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
  SCB_CPACR |= CPACR_FULL_FPU_ACCESS;
#endif
#ifdef __ARM_FEATURE_MVE
  SCB_CCR |= CCR_LOOP_CACHE;
#endif
#if !HIL_MAINLINE
  // A larger core that stands in must fault where this one would.
  SCB_CCR |= CCR_TRAP_UNALIGNED;
#elif __ARM_ARCH >= 8
  __asm__ volatile("msr msplim, %0" ::"r"(hil_stack_bottom));
#endif
  hil_barrier();
  __asm__ volatile("cpsie i");
  start();
}

// Sets the stack itself, since a debugger that loads the image only jumps to the entry point.
__attribute__((naked)) void hil_reset(void) {
  __asm__("ldr r0, =hil_stack_top\n"
          "mov sp, r0\n"
          "bl configure_core\n"
          ".ltorg");
}
