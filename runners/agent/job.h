// The memory of the current job, and how one instruction is run and watched.
#pragma once

#include "hil/guard.h"

// A value that an instruction has to write whole. The host lists them by instruction.
typedef struct {
  uint32_t instruction, value;
} hil_result;

typedef struct {
  hil_memory memory;
  hil_span stored;  // The program and its data together.
  hil_span planned; // The arenas of all methods, with their guard zones.
  hil_span costs;   // One uint64_t an instruction of the selected method.
  hil_span results; // Of hil_result, for one method after another.
  hil_span selected_results;
  bool is_in_flash; // Whether `stored` is.
  uint32_t loaded;  // How many methods are.
  uint8_t poison;   // What results are filled with before their instruction runs.
  // What the tables and the program have to add up to. A stray write may miss every guard zone.
  uint64_t total_cost;
  uint32_t program_sum, results_sum;
} hil_job;

extern hil_job hil_current_job;

// The instruction being run, or HIL_NO_INSTRUCTION.
extern volatile uint32_t hil_running_instruction;

void hil_job_forget(void);
void hil_job_load(const char *method, hil_span planned);
void hil_job_rewind(uint32_t method, hil_span results, uint8_t poison);

// Returns the first of its results that still holds only poison, or null.
const hil_result *hil_job_step(uint32_t instruction);

// How much to check: each level takes longer, and includes those before it.
typedef enum { HIL_CHECK_ZONES, HIL_CHECK_COSTS, HIL_CHECK_ALL } hil_check;

hil_breach hil_job_inspect(hil_check check);
void hil_job_require_intact(hil_check check);
