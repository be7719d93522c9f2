// Hosts the bundled runtime in a process where the sanitizers see every stray access.
#pragma once

#include "hil/runtime.h"

#include <setjmp.h>

#define COVERAGE_SIZE 65536

// hil_fail() leaves its text in `refusal` and jumps to `on_refusal`.
extern jmp_buf on_refusal;
extern char refusal[256];

// Hits of each edge between basic blocks, and the blocks left before a run counts as endless.
extern uint8_t coverage[COVERAGE_SIZE];
extern uint64_t blocks_left;

// Gives each span a block of exactly its size. With `isolate`, each tensor then moves to a block
// of its own, which shows an overrun into a neighbour but hides what the memory plan shares.
void sandbox_load(const uint8_t *pte, size_t size, const char *method, size_t planned, size_t work,
                  bool isolate);
void sandbox_run(void);

// Null past the last value.
const hil_value *sandbox_value(uint32_t index);

// Aborts if the program was written to, and frees everything.
void sandbox_close(void);

size_t sandbox_tensor_bytes(const hil_tensor *tensor);
