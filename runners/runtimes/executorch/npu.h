// What the runtime asks of an NPU. An image without one gets weak versions that do nothing.
#pragma once

#include <stdint.h>

namespace hil {

// Called at the start of every job.
void npu_start();

// Cycles spent on inferences since the NPU was started. Only differences mean anything.
uint64_t npu_cycles();

} // namespace hil
