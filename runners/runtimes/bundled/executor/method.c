#include "method.h"

#include <string.h>

#include "hil/guard.h"

static void *allocate(workspace *space, uint64_t size, size_t alignment) {
  const hil_span work = space->memory.work;
  size_t start = (space->work_used + alignment - 1) & ~(alignment - 1);
  HIL_REQUIRE(start + size <= work.size,
              "the method needs more than its %zu bytes of working memory", work.size);
  space->work_used = start + (size_t)size;
  return work.data + start;
}

#define ALLOCATE(m, type, count)                                                                   \
  (type *)allocate((m)->space, (uint64_t)(count) * sizeof(type), _Alignof(type))

static void *allocate_guarded(workspace *space, size_t size) {
  if (!size) return allocate(space, 0, HIL_ALIGNMENT);
  uint8_t *room = allocate(space, (uint64_t)size + HIL_GUARDED(0), HIL_ALIGNMENT);
  space->guard_bytes += HIL_GUARDED(0);
  hil_guard(HIL_AREA_UNPLANNED, room + HIL_GUARD_BYTES, size);
  return room + HIL_GUARD_BYTES;
}

hil_value *method_value(const method *m, uint64_t index) {
  HIL_REQUIRE(index < m->value_count, "damaged program: it names value %llu of %u",
              (unsigned long long)index, (unsigned)m->value_count);
  return &m->values[index];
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
    if (!tensor->data) tensor->data = allocate_guarded(m->space, tensor->capacity);
  }
}

static bool text_equals(const char *text, fb_text other) {
  return strlen(text) == (size_t)other.length && !memcmp(text, other.chars, other.length);
}

// Returns the rest of a kernel's name after `part`, or null. The name may be in its C spelling.
static const char *after(const char *name, fb_text part) {
  for (int at = 0; name && at < part.length; at++, name++) {
    bool is_mark = part.chars[at] == ':' || part.chars[at] == '.';
    if (!*name || (*name != part.chars[at] && !(is_mark && *name == '_'))) return NULL;
  }
  return name;
}

static const hil_kernel *find_kernel(fb_table operator) {
  fb_text name = fb_string(operator, OPERATOR_NAME);
  fb_text overload = fb_string(operator, OPERATOR_OVERLOAD);
  for (const hil_kernel *kernel = hil_kernels; kernel->name; kernel++) {
    const char *rest = after(kernel->name, name);
    if (overload.length) rest = after(after(rest, (fb_text){.chars = ".", .length = 1}), overload);
    if (rest && !*rest) return kernel;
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

method *method_load(workspace *space, const char *name, hil_span planned) {
  const hil_span file = space->memory.program, data = space->memory.data;
  HIL_REQUIRE(file.size >= FILE_IDENTIFIER + 4 && !memcmp(file.data + FILE_IDENTIFIER, "ET12", 4),
              "not an ExecuTorch program: the identifier ET12 is missing");
  method *m = allocate(space, sizeof *m, _Alignof(method));
  *m = (method){.space = space,
                .previous = space->last,
                .number = space->last ? space->last->number + 1 : 0,
                .planned = planned,
                .program = fb_open(file)};
  protect_memory(file.data, data.size ? (size_t)(data.data - file.data) + data.size : file.size);
  m->plan = find_plan(m->program, name);
  guard_arenas(m);
  load_instructions(m);
  load_values(m);
  return space->last = m;
}
