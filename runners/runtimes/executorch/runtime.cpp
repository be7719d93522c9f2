// The runtime interface, on ExecuTorch's Program and Method.
//
// Needs -fno-access-control: there is no public way to read an intermediate value, the position in
// the method or the bound of a dynamic tensor.
#include "hil/runtime.h"

#include "arena.h"
#include "hil/log.h"
#include "messages.h"
#include "named_data_map.h"
#include "npu.h"
#include "registration.h"
#include "span_loader.h"
#include "values.h"

#include <executorch/runtime/executor/method.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/runtime.h>

#include <cstring>
#include <new>

// Stepping is marked experimental, which the headers express as a deprecation.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::aten::TensorImpl;
using namespace executorch::runtime;

namespace {

// Everything that these point to lives in the work memory and is never destroyed: by the next job
// the host may have written over it.
struct Loaded {
  Method *method;
  void **input_buffers; // Null where the input is planned, or is no tensor.
  bool has_instructions;
  uint32_t number;
  Loaded *previous;
};

struct Opened {
  Program *program;
  hil::DataMap *data; // Null if there is no .ptd.
  hil_span shared;
  hil::ArenaEnd *lasting, *temporaries;
  Loaded *last, *selected;
  uint64_t npu_cycles_at_rewind, npu_cycles_in_run;
};

Opened opened;
hil::Arena scratch;

Loaded &selected() {
  HIL_REQUIRE(opened.selected, "no method is loaded");
  return *opened.selected;
}

Method &method() { return *selected().method; }

void *granted(void *block) {
  if (!block) hil::require_ok(Error::MemoryAllocationFailed, "load the method");
  return block;
}

template <typename T> T *take_array(size_t count) {
  return static_cast<T *>(granted(hil::work.take_lasting(count * sizeof(T), alignof(T))));
}

template <typename T, typename... Args> T *make(Args &&...args) {
  return new (take_array<T>(1)) T(std::forward<Args>(args)...);
}

template <typename T> T unwrap(Result<T> &&result, const char *action) {
  hil::require_ok(result.error(), action);
  return std::move(result.get());
}

// registry_has_op_function() would log each miss as an error.
bool is_registered(const char *name) {
  for (const Kernel &kernel : get_registered_kernels())
    if (!strcmp(kernel.name_, name) && kernel.kernel_key_.is_fallback()) return true;
  return false;
}

void register_waiting_kernels() {
  while (const hil::Registration *entry = hil::Registration::waiting) {
    // An application may have registered it already, and then its own is the one to test.
    if (!is_registered(entry->kernel.name_))
      hil::require_ok(register_kernel(entry->kernel), "register a kernel");
    hil::Registration::waiting = entry->next;
  }
}

HierarchicalAllocator *split_planned(hil_span planned, const MethodMeta &meta) {
  const size_t count = meta.num_memory_planned_buffers();
  auto *arenas = take_array<Span<uint8_t>>(count);
  size_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i + 1 == HIL_SHARED_ARENA && opened.shared.size) {
      new (&arenas[i]) Span<uint8_t>(opened.shared.data, opened.shared.size);
      continue;
    }
    const int64_t size = unwrap(meta.memory_planned_buffer_size(i), "read the memory plan");
    const size_t zones_end = offset + HIL_GUARDED(0);
    HIL_REQUIRE(zones_end <= planned.size &&
                    static_cast<uint64_t>(size) <= planned.size - zones_end,
                "the memory plan needs more than the %zu bytes given", planned.size);
    uint8_t *data = planned.data + offset + HIL_GUARD_BYTES;
    new (&arenas[i]) Span<uint8_t>(data, static_cast<size_t>(size));
    hil_guard(HIL_AREA_PLANNED, data, static_cast<size_t>(size));
    offset += HIL_GUARDED(static_cast<size_t>(size));
  }
  return make<HierarchicalAllocator>(Span<Span<uint8_t>>(arenas, count));
}

// Inputs and outputs left out of the memory plan get buffers of their greatest size.
void place_unplanned(Loaded &loaded, const MethodMeta &meta) {
  Method &method = *loaded.method;
  loaded.input_buffers = take_array<void *>(meta.num_inputs());
  for (size_t i = 0; i < meta.num_inputs(); ++i) {
    loaded.input_buffers[i] = nullptr;
    const EValue &input = method.get_value(method.get_input_index(i));
    if (!input.isTensor()) continue;
    const TensorInfo info = unwrap(meta.input_tensor_meta(i), "describe an input");
    if (info.is_memory_planned()) continue;
    loaded.input_buffers[i] = granted(hil::work.take_guarded(info.nbytes()));
    input.toTensor().unsafeGetTensorImpl()->set_data(loaded.input_buffers[i]);
  }
  for (size_t i = 0; i < meta.num_outputs(); ++i) {
    const EValue &output = method.get_output(i);
    // One that has data by now is planned, is an input, or is returned twice.
    if (!output.isTensor() || output.toTensor().const_data_ptr()) continue;
    const TensorInfo info = unwrap(meta.output_tensor_meta(i), "describe an output");
    if (info.is_memory_planned()) continue;
    void *buffer = granted(hil::work.take_guarded(info.nbytes()));
    hil::require_ok(method.set_output_data_ptr(buffer, info.nbytes(), i), "place an output");
  }
}

Error set_tensor_input(uint32_t index, const hil_tensor &given) {
  hil_tensor shape = given; // TensorImpl wants sizes that it may change.
  // A planned input gets no data here, so that ExecuTorch checks and resizes but copies nothing.
  TensorImpl impl(static_cast<ScalarType>(shape.dtype), shape.rank, shape.sizes,
                  selected().input_buffers[index]);
  return method().set_input(EValue(Tensor(&impl)), index);
}

Error set_input(uint32_t index, const hil_value &input) {
  switch (input.kind) {
  case HIL_KIND_NONE: return method().set_input(EValue(), index);
  case HIL_KIND_INT: return method().set_input(EValue(input.integer), index);
  case HIL_KIND_BOOL: return method().set_input(EValue(input.integer != 0), index);
  case HIL_KIND_DOUBLE: return method().set_input(EValue(input.real), index);
  case HIL_KIND_TENSOR: return set_tensor_input(index, *input.tensor);
  default: return Error::InvalidType;
  }
}

void require_index(const char *what, uint32_t index, size_t count) {
  HIL_REQUIRE(index < count, "there is no %s %zu: the method has %zu", what,
              static_cast<size_t>(index), count);
}

const EValue &find(hil_table table, uint32_t index) {
  switch (table) {
  case HIL_INPUTS:
    require_index("input", index, method().inputs_size());
    return method().get_value(method().get_input_index(index));
  case HIL_OUTPUTS:
    require_index("output", index, method().outputs_size());
    return method().get_output(index);
  case HIL_VALUES:
    require_index("value", index, method().n_value_);
    return method().get_value(index);
  }
  hil_fail("there is no table %d", static_cast<int>(table));
}

void describe(const TensorImpl &impl, hil_tensor &tensor) {
  HIL_REQUIRE(impl.dim() <= HIL_MAX_RANK, "a tensor has %d dimensions, and the limit is %d",
              static_cast<int>(impl.dim()), HIL_MAX_RANK);
  tensor = {};
  tensor.data = impl.mutable_data();
  tensor.capacity = impl.numel_bound_ * static_cast<size_t>(impl.element_size());
  tensor.rank = static_cast<uint8_t>(impl.dim());
  tensor.dtype = static_cast<uint8_t>(impl.scalar_type());
  for (uint8_t d = 0; d < tensor.rank; ++d) {
    tensor.sizes[d] = impl.sizes()[d];
    tensor.dim_order[d] = impl.dim_order()[d];
  }
}

} // namespace

[[gnu::weak]] void hil::npu_start() {}
[[gnu::weak]] uint64_t hil::npu_cycles() { return 0; }

void hil::require_ok(Error error, const char *action) {
  HIL_REQUIRE(error == Error::Ok, "ExecuTorch could not %s, with %s (0x%x)%s", action,
              to_string(error), static_cast<unsigned>(error), cause());
}

hil_value hil::view_of(const EValue &value, hil_tensor &tensor) {
  hil_value view = {};
  if (value.isTensor()) {
    describe(*value.toTensor().unsafeGetTensorImpl(), tensor);
    view.kind = HIL_KIND_TENSOR;
    view.tensor = &tensor;
  } else if (value.isInt()) {
    view.kind = HIL_KIND_INT;
    view.integer = value.toInt();
  } else if (value.isBool()) {
    view.kind = HIL_KIND_BOOL;
    view.integer = value.toBool();
  } else if (value.isDouble()) {
    view.kind = HIL_KIND_DOUBLE;
    view.real = value.toDouble();
  } else if (value.isString()) {
    view.kind = HIL_KIND_STRING;
    view.string.chars = value.toString().data();
    view.string.length = static_cast<uint32_t>(value.toString().size());
  } else {
    HIL_REQUIRE(value.isNone(), "a list cannot be read");
  }
  return view;
}

void hil_runtime_open(const hil_memory *memory) {
  opened = {};
  hil::work = hil::Arena("work", memory->work);
  scratch = hil::Arena("NPU scratch", memory->scratch);
  hil::start_logging();
  hil::forget_cause();
  runtime_init();
  register_waiting_kernels();
  hil::npu_start();

  auto *loader = make<hil::SpanLoader>(memory->program);
  opened.program = make<Program>(unwrap(Program::load(loader), "load the program"));
  if (memory->data.size) opened.data = make<hil::DataMap>(memory->data);
  opened.shared = memory->shared;
  opened.temporaries = make<hil::ArenaEnd>(hil::work, hil::ArenaEnd::Temporary);
  opened.lasting = make<hil::ArenaEnd>(hil::work, hil::ArenaEnd::Lasting);
}

void hil_runtime_load(const char *name, hil_span planned) {
  hil::forget_cause();
  const MethodMeta meta = unwrap(opened.program->method_meta(name), "find the method");
  auto *manager =
      make<MemoryManager>(opened.lasting, split_planned(planned, meta), opened.temporaries);
  auto *loaded = make<Loaded>();
  loaded->method = make<Method>(
      unwrap(opened.program->load_method(name, manager, nullptr, opened.data), "load the method"));
  opened.temporaries->reset();
  place_unplanned(*loaded, meta);
  loaded->has_instructions = meta.num_instructions() > 0;
  loaded->number = opened.last ? opened.last->number + 1 : 0;
  loaded->previous = opened.last;
  opened.last = opened.selected = loaded;
}

void hil_runtime_select(uint32_t number) {
  Loaded *found = opened.last;
  while (found && found->number != number) found = found->previous;
  HIL_REQUIRE(found, "there is no method %u", static_cast<unsigned>(number));
  opened.selected = found;
}

void hil_runtime_set_input(uint32_t index, const hil_value *input) {
  require_index("input", index, method().inputs_size());
  hil::forget_cause();
  hil::require_ok(set_input(index, *input), "set an input");
}

uint32_t hil_runtime_next_instruction(void) {
  const auto &position = method().step_state_;
  if (!selected().has_instructions || position.chain_idx == method().n_chains_)
    return HIL_NO_INSTRUCTION;
  return static_cast<uint32_t>(position.instr_idx);
}

void hil_runtime_step(void) {
  hil::forget_cause();
  hil::require_ok(method().step(), "run the instruction");
  opened.npu_cycles_in_run = hil::npu_cycles() - opened.npu_cycles_at_rewind;
}

void hil_runtime_rewind(void) {
  // reset_execution() refuses half-way through a method, which is where a failure leaves it.
  method().step_state_ = {};
  // Not before now: scratch is sized for the NPU, and may be less than loading needs.
  opened.temporaries->start_running(scratch);
  opened.npu_cycles_at_rewind = hil::npu_cycles();
}

const hil_value *hil_runtime_read(hil_table table, uint32_t index) {
  static hil_tensor tensor;
  static hil_value view;
  view = hil::view_of(find(table, index), tensor);
  return &view;
}

hil_usage hil_runtime_usage(void) {
  return {static_cast<uint32_t>(hil::work.peak()), static_cast<uint32_t>(scratch.peak()),
          opened.npu_cycles_in_run};
}
