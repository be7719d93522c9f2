// hil/runtime.h for the bundled runtime.
#include "method.h"

static workspace space;
static method *current;
static uint32_t next;

void hil_runtime_open(const hil_memory *memory) {
  space = (workspace){.memory = *memory};
  current = NULL;
}

void hil_runtime_load(const char *name, hil_span planned) {
  current = method_load(&space, name, planned);
  next = 0;
}

void hil_runtime_select(uint32_t number) {
  current = space.last;
  while (current && current->number != number) current = current->previous;
  HIL_REQUIRE(current, "there is no method %u", (unsigned)number);
}

static uint32_t value_number(hil_table table, uint32_t index) {
  HIL_REQUIRE(current, "no method is loaded");
  if (table == HIL_VALUES) return index;
  fb_vector numbers = fb_items(current->plan, table == HIL_INPUTS ? PLAN_INPUTS : PLAN_OUTPUTS, 4);
  HIL_REQUIRE(index < numbers.count, "the method has no %s %u",
              table == HIL_INPUTS ? "input" : "output", (unsigned)index);
  return (uint32_t)fb_scalar_at(numbers, index);
}

const hil_value *hil_runtime_read(hil_table table, uint32_t index) {
  return method_value(current, value_number(table, index));
}

static void resize_input(unsigned index, hil_value *value, const hil_tensor *given) {
  HIL_REQUIRE(given->dtype == value->tensor->dtype && given->rank == value->tensor->rank,
              "input %u is %s of rank %d, but the method takes %s of rank %d", index,
              dtype_name(given->dtype), given->rank, dtype_name(value->tensor->dtype),
              value->tensor->rank);
  // An earlier run may have changed the sizes, so the bounds come from the program.
  fb_table stored = fb_child_at(fb_items(current->plan, PLAN_VALUES, 4), value - current->values);
  fb_table table = fb_child(stored, UNION_TABLE);
  bool dynamic = fb_scalar(table, TENSOR_DYNAMISM, 1);
  view shape = {.rank = given->rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    int size = shape.sizes[dim] = given->sizes[dim];
    int bound = (int32_t)fb_scalar_at(fb_items(table, TENSOR_SIZES, 4), dim);
    HIL_REQUIRE(dynamic ? size <= bound : size == bound,
                "input %u has size %d in dimension %d, but the method takes %s%d", index, size, dim,
                dynamic ? "at most " : "", bound);
  }
  arg_output(&(hil_call){&value, 1}, 0, &shape);
}

void hil_runtime_set_input(uint32_t index, const hil_value *input) {
  hil_value *value = method_value(current, value_number(HIL_INPUTS, index));
  HIL_REQUIRE(input->kind == value->kind, "input %u is not of the kind that the method takes",
              (unsigned)index);
  if (value->kind == HIL_KIND_TENSOR)
    resize_input(index, value, input->tensor);
  else if (value->kind != HIL_KIND_NONE)
    HIL_REQUIRE(value->kind <= HIL_KIND_DOUBLE && input->integer == value->integer,
                "input %u differs from the value that it was exported with", (unsigned)index);
}

uint32_t hil_runtime_next_instruction(void) {
  return current && next < current->instructions.count ? next : HIL_NO_INSTRUCTION;
}

void hil_runtime_rewind(void) { next = 0; }

hil_usage hil_runtime_usage(void) {
  return (hil_usage){.work_bytes = (uint32_t)(space.work_used - space.guard_bytes)};
}

static hil_value *named_value(fb_table call, int field) {
  return method_value(current, fb_scalar(call, field, 4));
}

static void call_kernel(fb_table call) {
  uint32_t kernel = (uint32_t)fb_scalar(call, CALL_TARGET, 4);
  HIL_REQUIRE(kernel < current->kernel_count, "damaged program: it names operator %u of %u",
              (unsigned)kernel, (unsigned)current->kernel_count);
  fb_vector args = fb_items(call, CALL_ARGS, 4);
  for (uint32_t index = 0; index < args.count; index++)
    current->args[index] = method_value(current, fb_scalar_at(args, index));
  current->kernels[kernel]->run(&(hil_call){current->args, args.count});
}

static bool holds(hil_value *condition) {
  view flags = arg_operand(&(hil_call){&condition, 1}, 0);
  require_dtype(&flags, HIL_BOOL);
  WALK(w, &flags) {
    if (!load_int(&flags, w.at[0])) return false;
  }
  return true;
}

void hil_runtime_step(void) {
  HIL_REQUIRE(hil_runtime_next_instruction() != HIL_NO_INSTRUCTION,
              "no instruction is left to run");
  fb_table instruction = fb_child_at(current->instructions, next);
  fb_table call = fb_child(instruction, UNION_TABLE);
  int type = (int)fb_scalar(instruction, UNION_TYPE, 1);
  uint32_t following = next + 1;
  switch (type) {
  case KERNEL_CALL: call_kernel(call); break;
  case MOVE_CALL: *named_value(call, MOVE_TO) = *named_value(call, MOVE_FROM); break;
  case JUMP_FALSE_CALL:
    if (holds(named_value(call, JUMP_CONDITION))) break;
    following = (uint32_t)fb_scalar(call, JUMP_DESTINATION, 4);
    HIL_REQUIRE(following <= current->instructions.count,
                "damaged program: a jump leaves the method");
    break;
  // A tensor keeps its memory until the next load, so there is nothing to release.
  case FREE_CALL: named_value(call, FREE_VALUE); break;
  default: hil_fail("damaged program: an instruction has the unknown type %d", type);
  }
  next = following;
}
