#include "method.h"

#include <string.h>

#include "hil/guard.h"

static void *allocate(method *m, uint64_t size, size_t alignment) {
  size_t start = (m->work_used + alignment - 1) & ~(alignment - 1);
  HIL_REQUIRE(start + size <= m->memory.work.size,
              "the method needs more than its %zu bytes of working memory", m->memory.work.size);
  m->work_used = start + (size_t)size;
  return m->memory.work.data + start;
}

#define ALLOCATE(m, type, count)                                                                   \
  (type *)allocate(m, (uint64_t)(count) * sizeof(type), _Alignof(type))

static void *allocate_guarded(method *m, size_t size) {
  if (!size) return allocate(m, 0, HIL_ALIGNMENT);
  uint8_t *room = allocate(m, (uint64_t)size + HIL_GUARDED(0), HIL_ALIGNMENT);
  m->guard_bytes += HIL_GUARDED(0);
  hil_guard(HIL_AREA_UNPLANNED, room + HIL_GUARD_BYTES, size);
  return room + HIL_GUARD_BYTES;
}

hil_value *method_value(const method *m, uint64_t index) {
  HIL_REQUIRE(index < m->value_count, "damaged program: it names value %llu of %u",
              (unsigned long long)index, (unsigned)m->value_count);
  return &m->values[index];
}

static bool fits(uint64_t offset, uint64_t size, uint64_t room) {
  return offset <= room && size <= room - offset;
}

static uint8_t *segment_data(const method *m, fb_table subsegments, uint32_t buffer, size_t size) {
  HIL_REQUIRE(!memcmp(fb_bytes(HEADER_MAGIC, 4), "eh00", 4),
              "damaged program: it has segments but no header for them");
  fb_table segment = fb_child_at(fb_items(m->program, PROGRAM_SEGMENTS, 4),
                                 fb_scalar(subsegments, SUBSEGMENTS_SEGMENT, 4));
  uint64_t start = fb_read(HEADER_SEGMENT_BASE, 8) + fb_scalar(segment, SEGMENT_OFFSET, 8);
  uint64_t room = fb_scalar(segment, SEGMENT_SIZE, 8);
  uint64_t offset = fb_scalar_at(fb_items(subsegments, SUBSEGMENTS_OFFSETS, 8), buffer);
  HIL_REQUIRE(fits(offset, size, room), "damaged program: a tensor lies outside its segment");
  return fb_bytes(start, room) + offset;
}

static uint8_t *constant_data(const method *m, uint32_t buffer, size_t size) {
  fb_table subsegments = fb_child(m->program, PROGRAM_CONSTANT_SEGMENT);
  if (fb_items(subsegments, SUBSEGMENTS_OFFSETS, 8).count)
    return segment_data(m, subsegments, buffer, size);
  fb_table inline_buffer = fb_child_at(fb_items(m->program, PROGRAM_CONSTANT_BUFFERS, 4), buffer);
  fb_vector storage = fb_items(inline_buffer, BUFFER_STORAGE, 1);
  HIL_REQUIRE(size <= storage.count, "damaged program: a constant is larger than its buffer");
  return fb_bytes(storage.start, size);
}

// Arenas count from 1.
static hil_span find_arena(const method *m, uint32_t arena) {
  fb_vector sizes = fb_items(m->plan, PLAN_ARENA_SIZES, 8);
  uint64_t start = 0, size = 0, room = m->memory.planned.size;
  for (uint32_t index = 1; index <= arena; index++) {
    if (index > 1) start += HIL_GUARDED((size_t)size);
    size = fb_scalar_at(sizes, index);
    HIL_REQUIRE(fits(start + HIL_GUARDED(0), size, room),
                "the method's arenas need more than %zu bytes", m->memory.planned.size);
  }
  return (hil_span){m->memory.planned.data + start + HIL_GUARD_BYTES, (size_t)size};
}

static void guard_arenas(const method *m) {
  for (uint32_t index = 1; index < fb_items(m->plan, PLAN_ARENA_SIZES, 8).count; index++) {
    hil_span arena = find_arena(m, index);
    hil_guard(HIL_AREA_PLANNED, arena.data, arena.size);
  }
}

static uint8_t *planned_data(const method *m, fb_table allocation, size_t size) {
  uint32_t index = (uint32_t)fb_scalar(allocation, ALLOCATION_ARENA, 4);
  HIL_REQUIRE(index > 0, "damaged program: a tensor lies in the reserved arena 0");
  hil_span arena = find_arena(m, index);
  uint64_t offset = fb_scalar(allocation, ALLOCATION_OFFSET_HIGH, 4) << 32 |
                    fb_scalar(allocation, ALLOCATION_OFFSET_LOW, 4);
  HIL_REQUIRE(fits(offset, size, arena.size), "damaged program: a tensor lies outside its arena");
  return arena.data + offset;
}

static void read_layout(hil_tensor *tensor, fb_table table) {
  fb_vector sizes = fb_items(table, TENSOR_SIZES, 4), order = fb_items(table, TENSOR_DIM_ORDER, 1);
  HIL_REQUIRE(sizes.count <= HIL_MAX_RANK, "a tensor has rank %u; the limit is %d",
              (unsigned)sizes.count, HIL_MAX_RANK);
  HIL_REQUIRE(!fb_scalar(table, TENSOR_STORAGE_OFFSET, 4) && !fb_scalar(table, TENSOR_LAYOUT, 1),
              "the bundled runtime has no sparse layouts or storage offsets");
  *tensor = (hil_tensor){.rank = (uint8_t)sizes.count,
                         .dtype = (uint8_t)fb_scalar(table, TENSOR_DTYPE, 1)};
  dim_set seen = 0;
  for (int place = 0; place < tensor->rank; place++) {
    uint8_t dim = (uint8_t)fb_scalar_at(order, place);
    HIL_REQUIRE(dim < tensor->rank && !(seen & DIM(dim)),
                "damaged program: a dim order is not a permutation");
    seen |= DIM(dim);
    tensor->dim_order[place] = dim;
    tensor->sizes[place] = (int32_t)fb_scalar_at(sizes, place);
  }
  tensor->capacity = tensor_bytes(tensor);
}

// Leaves `data` null in a tensor that is empty, or neither planned nor constant.
static void load_tensor(const method *m, hil_tensor *tensor, fb_table table) {
  read_layout(tensor, table);
  fb_table allocation = fb_child(table, TENSOR_ALLOCATION), extra = fb_child(table, TENSOR_EXTRA);
  fb_text name = fb_string(extra, EXTRA_NAME);
  HIL_REQUIRE(!fb_scalar(extra, EXTRA_EXTERNAL, 1),
              "the bundled runtime has no external tensors, and '%.*s' is one", name.length,
              name.chars);
  HIL_REQUIRE(!fb_scalar(extra, EXTRA_DEVICE, 1), "a tensor is on a device other than the CPU");
  uint32_t buffer = (uint32_t)fb_scalar(table, TENSOR_BUFFER, 4);
  size_t size = tensor->capacity;
  if (!size) return;
  if (allocation) {
    tensor->data = planned_data(m, allocation, size);
    if (buffer) {
      fb_table initial = fb_child_at(fb_items(m->program, PROGRAM_MUTABLE_SEGMENTS, 4),
                                     fb_scalar(extra, EXTRA_MUTABLE_SEGMENT, 8));
      memcpy(tensor->data, segment_data(m, initial, buffer, size), size);
    }
  } else if (buffer) {
    tensor->data = constant_data(m, buffer, size);
  }
  HIL_REQUIRE((uintptr_t)tensor->data % dtype_size(tensor->dtype) == 0,
              "damaged program: a tensor of %s is misaligned", dtype_name(tensor->dtype));
}

static hil_value literal(hil_kind kind, uint64_t bits) {
  // A double shares the integer's bytes.
  return (hil_value){.kind = kind, .integer = kind == HIL_KIND_BOOL ? bits != 0 : (int64_t)bits};
}

// Lists of doubles and bools hold their items. The others hold the numbers of values.
static hil_value load_list(method *m, int type, fb_table table) {
  static hil_value none = {.kind = HIL_KIND_NONE};
  uint32_t width = type == VALUE_BOOL_LIST ? 1 : type >= VALUE_TENSOR_LIST ? 4 : 8;
  fb_vector stored = fb_items(table, VALUE_CONTENT, width);
  bool holds_items = type == VALUE_DOUBLE_LIST || type == VALUE_BOOL_LIST;
  hil_value **items = ALLOCATE(m, hil_value *, stored.count);
  hil_value *literals = holds_items && stored.count ? ALLOCATE(m, hil_value, stored.count) : NULL;
  for (uint32_t index = 0; index < stored.count; index++) {
    uint64_t item = fb_scalar_at(stored, index);
    if (holds_items) {
      literals[index] = literal(type == VALUE_BOOL_LIST ? HIL_KIND_BOOL : HIL_KIND_DOUBLE, item);
      items[index] = &literals[index];
    } else {
      bool absent = type == VALUE_OPTIONAL_TENSOR_LIST && item == UINT32_MAX;
      items[index] = absent ? &none : method_value(m, item);
    }
  }
  return (hil_value){.kind = HIL_KIND_LIST, .list = {items, stored.count}};
}

static hil_value load_value(method *m, fb_table value) {
  int type = (int)fb_scalar(value, UNION_TYPE, 1);
  fb_table table = fb_child(value, UNION_TABLE);
  switch (type) {
  case VALUE_NULL: return literal(HIL_KIND_NONE, 0);
  case VALUE_INT: return literal(HIL_KIND_INT, fb_scalar(table, VALUE_CONTENT, 8));
  case VALUE_BOOL: return literal(HIL_KIND_BOOL, fb_scalar(table, VALUE_CONTENT, 1));
  case VALUE_DOUBLE: return literal(HIL_KIND_DOUBLE, fb_scalar(table, VALUE_CONTENT, 8));
  case VALUE_STRING: {
    fb_text text = fb_string(table, VALUE_CONTENT);
    return (hil_value){.kind = HIL_KIND_STRING, .string = {text.chars, (uint32_t)text.length}};
  }
  case VALUE_TENSOR: {
    hil_tensor *tensor = ALLOCATE(m, hil_tensor, 1);
    load_tensor(m, tensor, table);
    return (hil_value){.kind = HIL_KIND_TENSOR, .tensor = tensor};
  }
  case VALUE_INT_LIST ... VALUE_OPTIONAL_TENSOR_LIST: return load_list(m, type, table);
  default: hil_fail("damaged program: a value has the unknown type %d", type);
  }
}

static void load_values(method *m) {
  fb_vector values = fb_items(m->plan, PLAN_VALUES, 4);
  m->values = ALLOCATE(m, hil_value, values.count);
  m->value_count = values.count;
  for (uint32_t index = 0; index < values.count; index++)
    m->values[index] = load_value(m, fb_child_at(values, index));
  // Unplanned tensors come last and together, so that aligning them wastes no room.
  for (uint32_t index = 0; index < values.count; index++) {
    if (m->values[index].kind != HIL_KIND_TENSOR) continue;
    hil_tensor *tensor = m->values[index].tensor;
    if (!tensor->data) tensor->data = allocate_guarded(m, tensor->capacity);
  }
}

// Returns the rest of `text` after `prefix`, or null.
static const char *after_prefix(const char *text, fb_text prefix) {
  bool matches =
      strlen(text) >= (size_t)prefix.length && !memcmp(text, prefix.chars, prefix.length);
  return matches ? text + prefix.length : NULL;
}

static bool text_equals(const char *text, fb_text other) {
  const char *rest = after_prefix(text, other);
  return rest && !*rest;
}

static const hil_kernel *find_kernel(fb_table operator) {
  fb_text name = fb_string(operator, OPERATOR_NAME);
  fb_text overload = fb_string(operator, OPERATOR_OVERLOAD);
  for (const hil_kernel *kernel = hil_kernels; kernel->name; kernel++) {
    const char *rest = after_prefix(kernel->name, name);
    if (rest && (overload.length ? *rest == '.' && text_equals(rest + 1, overload) : !*rest))
      return kernel;
  }
  hil_fail("this image has no kernel for %.*s%s%.*s", name.length, name.chars,
           overload.length ? "." : "", overload.length, overload.chars);
}

static void load_instructions(method *m) {
  fb_vector chains = fb_items(m->plan, PLAN_CHAINS, 4);
  HIL_REQUIRE(chains.count == 1, "the method has %u chains, not one", (unsigned)chains.count);
  m->instructions = fb_items(fb_child_at(chains, 0), CHAIN_INSTRUCTIONS, 4);
  uint32_t most_args = 0;
  for (uint32_t index = 0; index < m->instructions.count; index++) {
    fb_table instruction = fb_child_at(m->instructions, index);
    fb_table call = fb_child(instruction, UNION_TABLE);
    int type = (int)fb_scalar(instruction, UNION_TYPE, 1);
    if (type == DELEGATE_CALL) {
      fb_vector delegates = fb_items(m->plan, PLAN_DELEGATES, 4);
      fb_text id = fb_string(fb_child_at(delegates, fb_scalar(call, CALL_TARGET, 4)), DELEGATE_ID);
      hil_fail("the bundled runtime has no delegates, and the method calls %.*s", id.length,
               id.chars);
    }
    uint32_t args = type == KERNEL_CALL ? fb_items(call, CALL_ARGS, 4).count : 0;
    if (args > most_args) most_args = args;
  }
  m->args = ALLOCATE(m, hil_value *, most_args);

  fb_vector operators = fb_items(m->plan, PLAN_OPERATORS, 4);
  m->kernels = ALLOCATE(m, const hil_kernel *, operators.count);
  m->kernel_count = operators.count;
  for (uint32_t index = 0; index < operators.count; index++)
    m->kernels[index] = find_kernel(fb_child_at(operators, index));
}

static fb_table find_plan(fb_table program, const char *name) {
  fb_vector plans = fb_items(program, PROGRAM_PLANS, 4);
  for (uint32_t index = 0; index < plans.count; index++) {
    fb_table plan = fb_child_at(plans, index);
    if (text_equals(name, fb_string(plan, PLAN_NAME))) return plan;
  }
  hil_fail("the program has no method '%s'", name);
}

void method_load(method *m, const hil_memory *memory, const char *name) {
  const hil_span file = memory->program;
  HIL_REQUIRE(file.size >= FILE_IDENTIFIER + 4 && !memcmp(file.data + FILE_IDENTIFIER, "ET12", 4),
              "not an ExecuTorch program: the identifier ET12 is missing");
  *m = (method){.memory = *memory, .program = fb_open(file)};
  protect_memory(file.data, file.size);
  m->plan = find_plan(m->program, name);
  guard_arenas(m);
  load_instructions(m);
  load_values(m);
}
