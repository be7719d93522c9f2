// The port for a host process. Signals play the part of faults.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>

#include "hil/log.h"
#include "hil/port.h"

#define MAX_BUFFERS 8
#define ROOM_FOR_TEMPORARIES (16u << 20)

// One allocation a buffer, so that the address sanitizer sees an overrun.
static void *buffers[MAX_BUFFERS];
static int buffer_count;

void hil_pools_release(void) {
  while (buffer_count) free(buffers[--buffer_count]);
}

hil_span hil_pool_reserve(uint32_t pool, size_t size, bool rest) {
  HIL_REQUIRE(pool == 0 && buffer_count < MAX_BUFFERS, "no pool %u", pool);
  if (rest) size += ROOM_FOR_TEMPORARIES;
  void *data;
  HIL_REQUIRE(!posix_memalign(&data, HIL_ALIGNMENT, size), "cannot allocate %zu bytes", size);
  buffers[buffer_count++] = data;
  return (hil_span){data, size};
}

// A host's time and stack say nothing about a Cortex-M, so neither is measured.
uint32_t hil_counter_select(hil_counter counter) { return (void)counter, 0; }
void hil_counter_start(void) {}
uint64_t hil_counter_stop(void) { return 0; }
bool hil_counter_pause(void) { return false; }
void hil_counter_resume(bool was_running) { (void)was_running; }

// The address sanitizer's own handlers say more than these could.
#ifndef __SANITIZE_ADDRESS__
static uintptr_t faulting_address(const ucontext_t *context) {
#if defined(__linux__) && defined(__x86_64__)
  return context->uc_mcontext.gregs[REG_RIP];
#elif defined(__linux__) && defined(__aarch64__)
  return context->uc_mcontext.pc;
#else
  return (void)context, 0;
#endif
}

static void report_signal(int number, siginfo_t *details, void *context) {
  uintptr_t pc = faulting_address(context);
  hil_fault fault = {
      .exception = (uint32_t)number,
      .pc = pc <= UINT32_MAX ? (uint32_t)pc : 0, // Anything higher lies in a shared library.
      .bfar = (uint32_t)(uintptr_t)details->si_addr,
  };
  hil_agent_report_fault(&fault);
  hil_halt();
}

__attribute__((constructor)) static void catch_signals(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  struct sigaction action = {.sa_sigaction = report_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    sigaction(numbers[i], &action, NULL);
}
#endif

// Before the runtime's own constructors, which may log or fail.
__attribute__((constructor(101))) static void open_link(void) { hil_runner_open(NULL, 0); }

int main(void) { hil_runner_serve(); }
