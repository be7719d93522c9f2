// The architecture's system registers, and what the port's files share.
#pragma once

#include <stdint.h>

#define HIL_REGISTER(address) (*(volatile uint32_t *)(address))

#define SYST_CSR HIL_REGISTER(0xE000E010)
#define SYST_RVR HIL_REGISTER(0xE000E014)
#define SYST_CVR HIL_REGISTER(0xE000E018)
#define NVIC_ISER(irq) HIL_REGISTER(0xE000E100 + (irq) / 32 * 4)
#define SCB_VTOR HIL_REGISTER(0xE000ED08)
#define SCB_AIRCR HIL_REGISTER(0xE000ED0C)
#define SCB_CCR HIL_REGISTER(0xE000ED14)
#define SCB_CFSR HIL_REGISTER(0xE000ED28)
#define SCB_HFSR HIL_REGISTER(0xE000ED2C)
#define SCB_MMFAR HIL_REGISTER(0xE000ED34)
#define SCB_BFAR HIL_REGISTER(0xE000ED38)
#define SCB_CPACR HIL_REGISTER(0xE000ED88)
#define DCB_DEMCR HIL_REGISTER(0xE000EDFC)
#define DWT_CTRL HIL_REGISTER(0xE0001000)
#define DWT_CYCCNT HIL_REGISTER(0xE0001004)
#define DWT_LAR HIL_REGISTER(0xE0001FB0)

// Armv6-M and Armv8-M Baseline have neither fault status registers nor a cycle counter.
#define HIL_MAINLINE (__ARM_ARCH_ISA_THUMB >= 2)

// A guard zone runs from the first up to the stack's bottom.
extern uint32_t hil_stack_guard[], hil_stack_bottom[], hil_stack_top[];

static inline void hil_barrier(void) { __asm__ volatile("dsb\n isb" ::: "memory"); }

void hil_fault_entry(void);
void hil_systick_handler(void);
