// ExecuTorch's values as the request loop and the bundled kernels see them.
#pragma once

#include "hil/value.h"

#include <executorch/runtime/core/evalue.h>

namespace hil {

// The view shares the data. `tensor` holds the description of a tensor, and must outlive the view.
// Fails on a list.
hil_value view_of(const executorch::runtime::EValue &value, hil_tensor &tensor);

// Fails the request, naming the error, unless it is Error::Ok. `action` follows "could not".
void require_ok(executorch::runtime::Error error, const char *action);

} // namespace hil
