// What a file of kernels uses to get them registered.
#pragma once

#include <executorch/runtime/kernel/operator_registry.h>

namespace hil {

// A static one adds its kernel to a list, which is registered at the first load. Registering any
// earlier would leave nobody to hear about a full registry.
struct Registration {
  explicit Registration(executorch::runtime::Kernel kernel) : kernel(kernel), next(waiting) {
    waiting = this;
  }

  const executorch::runtime::Kernel kernel;
  const Registration *const next;
  static inline const Registration *waiting = nullptr;
};

} // namespace hil
