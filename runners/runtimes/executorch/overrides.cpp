// Makes way for a user's kernels of built-in operators, whose names are in HIL_OVERRIDDEN.
// The wheel's libraries register every kernel as they are loaded, and a second one would abort.
#include <executorch/runtime/kernel/operator_registry.h>

#include <string.h>

using executorch::runtime::Kernel;

// After the shared libraries' constructors, and before the user's.
[[gnu::constructor(102)]] static void hide_overridden_kernels() {
  static const char *const names[] = {HIL_OVERRIDDEN};
  for (const Kernel &kernel : executorch::runtime::get_registered_kernels())
    for (const char *name : names)
      if (!strcmp(kernel.name_, name)) const_cast<Kernel &>(kernel).name_ = "";
}
