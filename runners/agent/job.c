#include "job.h"

#include <string.h>

#include "hil/log.h"
#include "hil/port.h"
#include "stack.h"

#define job hil_current_job

hil_job job;
volatile uint32_t hil_running_instruction = HIL_NO_INSTRUCTION;

static uint32_t checksum(hil_span span) {
  typedef uint32_t __attribute__((may_alias)) word;
  uint32_t sum = 0;
  size_t at = 0;
  for (; at + sizeof(word) <= span.size; at += sizeof(word))
    sum = (sum << 1 | sum >> 31) + *(const word *)(span.data + at);
  for (; at < span.size; at++) sum = (sum << 1 | sum >> 31) + span.data[at];
  return sum;
}

static uint64_t sum_of_costs(void) {
  uint64_t sum = 0;
  for (size_t i = 0; i < job.costs.size / sizeof sum; i++) sum += ((uint64_t *)job.costs.data)[i];
  return sum;
}

static hil_breach inside(hil_area area, hil_span span) {
  return (hil_breach){area, HIL_INSIDE, (uint32_t)span.size};
}

hil_breach hil_job_inspect(hil_check check) {
  if (hil_stack_overflowed()) return (hil_breach){HIL_AREA_STACK, -1, hil_stack_size()};
  hil_breach breach = hil_guards_inspect();
  if (breach.area || !job.loaded || check == HIL_CHECK_ZONES) return breach;
  if (sum_of_costs() != job.total_cost) return inside(HIL_AREA_COSTS, job.costs);
  if (check == HIL_CHECK_COSTS) return breach;
  if (checksum(job.results) != job.results_sum) return inside(HIL_AREA_RESULTS, job.results);
  if (checksum(job.stored) != job.program_sum) return inside(HIL_AREA_PROGRAM, job.stored);
  return breach;
}

// Every error reply carries the breach, so the message need not.
void hil_job_require_intact(hil_check check) {
  HIL_REQUIRE(!hil_job_inspect(check).area, "memory is damaged");
}

void hil_job_forget(void) {
  memset(&job, 0, sizeof job);
  hil_guards_release(HIL_AREA_NONE);
}

static void clear_costs(void) {
  if (job.costs.size) memset(job.costs.data, 0, job.costs.size);
  job.total_cost = 0;
}

void hil_job_load(const char *method, hil_span planned) {
  if (!job.loaded) {
    hil_stack_paint();
    clear_costs();
    job.program_sum = checksum(job.stored);
    job.results_sum = checksum(job.results);
    hil_span shared = job.memory.shared;
    if (shared.size) hil_guard(HIL_AREA_PLANNED, shared.data, shared.size);
    hil_runtime_open(&job.memory);
  }
  hil_runtime_load(method, planned);
  hil_job_require_intact(HIL_CHECK_ZONES);
  job.loaded++;
}

void hil_job_rewind(uint32_t method, hil_span results, uint8_t poison) {
  hil_runtime_select(method);
  hil_runtime_rewind();
  job.selected_results = results;
  clear_costs();
  job.poison = poison;
}

// The first entry of this instruction or of a later one.
static const hil_result *results_from(uint32_t instruction) {
  const hil_result *results = (const hil_result *)job.selected_results.data;
  size_t low = 0, high = job.selected_results.size / sizeof *results;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (results[middle].instruction < instruction)
      low = middle + 1;
    else
      high = middle;
  }
  return low ? results + low : results;
}

static const hil_tensor *tensor_of(const hil_result *result) {
  const hil_value *value = hil_runtime_read(HIL_VALUES, result->value);
  bool has_bytes = value->kind == HIL_KIND_TENSOR && value->tensor->data && value->tensor->capacity;
  return has_bytes ? value->tensor : NULL;
}

static bool is_only_poison(const hil_tensor *tensor) {
  for (int dim = 0; dim < tensor->rank; dim++)
    if (!tensor->sizes[dim]) return false;
  for (size_t at = 0; at < tensor->capacity; at++)
    if (((const uint8_t *)tensor->data)[at] != job.poison) return false;
  return true;
}

// Apart, so that the counter sees nothing of the checks round it.
__attribute__((noinline)) static uint64_t counted_step(void) {
  hil_counter_start();
  hil_runtime_step();
  return hil_counter_stop();
}

const hil_result *hil_job_step(uint32_t instruction) {
  HIL_REQUIRE(instruction < job.costs.size / sizeof(uint64_t), "instruction %u has no cost entry",
              (unsigned)instruction);
  const hil_result *first = results_from(instruction), *end = results_from(instruction + 1);
  const hil_tensor *tensor;
  hil_running_instruction = instruction;
  for (const hil_result *result = first; result < end; result++)
    if ((tensor = tensor_of(result))) memset(tensor->data, job.poison, tensor->capacity);

  uint64_t cost = counted_step();
  ((uint64_t *)job.costs.data)[instruction] += cost;
  job.total_cost += cost;
  hil_job_require_intact(HIL_CHECK_ZONES);

  for (const hil_result *result = first; result < end; result++)
    if ((tensor = tensor_of(result)) && is_only_poison(tensor)) return result;
  return NULL;
}
