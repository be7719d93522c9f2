// Registers the kernels in hil_kernels[] with ExecuTorch. The wheel has no cortex_m:: kernels, so
// the host borrows the bundled ones.
#include "hil/kernel.h"
#include "hil/log.h"
#include "registration.h"
#include "values.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <utility>

using namespace executorch::runtime;

namespace {

constexpr size_t kMaxKernels = 48;
constexpr size_t kMaxValues = 96; // Arguments and the items of their lists, together.

// Views of one call's arguments. Nothing here needs a destructor, since hil_fail() would skip it.
class Arguments {
public:
  explicit Arguments(Span<EValue *> stack) : stack_(stack) {
    reserve(stack.size());
    for (size_t i = 0; i < stack.size(); ++i) {
      const size_t first = first_use(i);
      if (first < i)
        pointers_[i] = pointers_[first]; // So that a kernel's resizing shows in both.
      else if (stack[i]->isIntList())
        values_[i] = view_of_list(stack[i]->toIntList());
      else
        values_[i] = hil::view_of(*stack[i], tensors_[i]);
    }
  }

  hil_call call() { return {pointers_, static_cast<uint32_t>(stack_.size())}; }

  // Tells ExecuTorch the sizes that the kernel gave its outputs.
  void publish_sizes() const {
    for (size_t i = 0; i < stack_.size(); ++i) {
      if (!stack_[i]->isTensor()) continue;
      const hil_tensor &tensor = *pointers_[i]->tensor;
      const ArrayRef<int32_t> sizes(tensor.sizes, tensor.rank);
      hil::require_ok(resize_tensor(stack_[i]->toTensor(), sizes), "resize an output");
    }
  }

private:
  size_t reserve(size_t count) {
    HIL_REQUIRE(count <= kMaxValues - used_, "a call has more than %zu values", kMaxValues);
    const size_t first = used_;
    for (; used_ < first + count; ++used_) pointers_[used_] = &values_[used_];
    return first;
  }

  size_t first_use(size_t position) const {
    size_t first = 0;
    while (stack_[first] != stack_[position]) ++first;
    return first;
  }

  hil_value view_of_list(ArrayRef<int64_t> items) {
    const size_t first = reserve(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      values_[first + i].kind = HIL_KIND_INT;
      values_[first + i].integer = items[i];
    }
    hil_value view = {};
    view.kind = HIL_KIND_LIST;
    view.list.items = pointers_ + first;
    view.list.count = static_cast<uint32_t>(items.size());
    return view;
  }

  Span<EValue *> stack_;
  size_t used_ = 0;
  hil_value *pointers_[kMaxValues];
  hil_value values_[kMaxValues];
  hil_tensor tensors_[kMaxValues];
};

void run(const hil_kernel &kernel, Span<EValue *> stack) {
  Arguments arguments(stack);
  const hil_call call = arguments.call();
  kernel.run(&call);
  arguments.publish_sizes();
}

// ExecuTorch keeps only a function pointer, so each row of the table needs a function of its own.
template <size_t Row> void run_row(KernelRuntimeContext &, Span<EValue *> stack) {
  run(hil_kernels[Row], stack);
}

template <size_t Row = 0> bool register_from() {
  if constexpr (Row < kMaxKernels) {
    if (!hil_kernels[Row].name) return true;
    static const hil::Registration registration(Kernel(hil_kernels[Row].name, run_row<Row>));
    return register_from<Row + 1>();
  }
  return false;
}

// A kernel past the limit shows as Error::OperatorMissing when a program needs it.
[[maybe_unused]] const bool all_registered = register_from();

} // namespace
