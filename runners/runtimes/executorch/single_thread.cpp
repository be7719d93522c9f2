// Keeps the wheel's kernels on one thread, as they are on a Cortex-M. A worker of the wheel's
// thread pool could not jump back to the request loop when a check fails.
#include <executorch/runtime/core/function_ref.h>

#include <stdint.h>

namespace executorch::extension {

bool parallel_for(int64_t begin, int64_t end, int64_t,
                  runtime::FunctionRef<void(int64_t, int64_t)> body) {
  if (begin < 0 || end < begin) return false;
  if (begin < end) body(begin, end);
  return true;
}

} // namespace executorch::extension
