#include "requests.h"

#include <string.h>

#include "hil/image.h"
#include "hil/log.h"
#include "hil/port.h"
#include "job.h"
#include "stack.h"

#define PROGRAM_IN_FLASH UINT32_MAX
#define PROGRAM_BUILT_IN (UINT32_MAX - 1)
#define MAX_METHOD_NAME 127
#define job hil_current_job

// WRITE and READ name a hil_table, or one of these.
enum { SPACE_PROGRAM = 3, SPACE_COSTS = 4, SPACE_RESULTS = 5 };

typedef struct {
  uint8_t kind, dtype, rank, unused;
  uint8_t scalar[8];
  int32_t sizes[HIL_MAX_RANK];
  uint8_t dim_order[HIL_MAX_RANK];
} description;

static void take(hil_frame *request, void *field, size_t size) {
  HIL_REQUIRE(request->size >= size, "request %u is too short", request->type);
  memcpy(field, request->payload, size);
  request->payload += size;
  request->size -= size;
}

static uint32_t take_word(hil_frame *request) {
  uint32_t word;
  take(request, &word, sizeof word);
  return word;
}

static size_t give(uint8_t *reply, const void *fields, size_t size) {
  if (size) memcpy(reply, fields, size);
  return size;
}

static void require_method(void) { HIL_REQUIRE(job.loaded, "no method is loaded"); }

static const hil_value *value_at(uint32_t table, uint32_t index) {
  require_method();
  HIL_REQUIRE(table <= HIL_VALUES, "there is no table %u", (unsigned)table);
  return hil_runtime_read((hil_table)table, index);
}

static uint8_t *within(hil_span span, uint32_t offset, size_t size) {
  HIL_REQUIRE(offset <= span.size && size <= span.size - offset,
              "%zu bytes at offset %u lie outside a buffer of %zu", size, (unsigned)offset,
              span.size);
  return span.data + offset;
}

static hil_span take_part(hil_frame *request, hil_span whole) {
  uint32_t offset = take_word(request), size = take_word(request);
  return (hil_span){size ? within(whole, offset, size) : whole.data, size};
}

static hil_span take_buffer(hil_frame *request, bool writing) {
  uint32_t space = take_word(request), index = take_word(request);
  if (space == SPACE_PROGRAM) {
    HIL_REQUIRE(!job.is_in_flash, "the program is not in RAM");
    return job.stored;
  }
  if (space == SPACE_RESULTS) return job.results;
  HIL_REQUIRE(!writing || space == HIL_INPUTS, "space %u is not writable", (unsigned)space);
  if (space == SPACE_COSTS) return job.costs;
  const hil_value *value = value_at(space, index);
  if (value->kind != HIL_KIND_TENSOR || !value->tensor->data) return (hil_span){0};
  return (hil_span){value->tensor->data, value->tensor->capacity};
}

static size_t give_word(uint8_t *reply, uint32_t word) { return give(reply, &word, sizeof word); }

static size_t give_pool(uint8_t *reply, const hil_pool *pool) {
  const char *name = pool->name ? pool->name : "";
  for (int at = 0; at < HIL_POOL_NAME_BYTES; at++) reply[at] = (uint8_t)(*name ? *name++ : 0);
  return HIL_POOL_NAME_BYTES +
         give_word(reply + HIL_POOL_NAME_BYTES, (uint32_t)hil_pool_span(pool).size);
}

// An application is known by the checksum of its code, whose addresses follow in the request.
static size_t hello(hil_frame *request, uint8_t *reply) {
  hil_job_forget();
  uint32_t calibration = hil_counter_select((hil_counter)take_word(request)), crc = 0;
  while (request->size) {
    uintptr_t start = take_word(request);
    crc = hil_crc(crc, (const void *)start, take_word(request));
  }
  size_t size = give(reply, hil_image_identity, HIL_IDENTITY_BYTES);
  size += give_word(reply + size, calibration);
  size += give_word(reply + size, crc);
  // Whether it is an application. The read also keeps the manifest from the linker's pruning.
  size += give_word(reply + size, *(const volatile char *)hil_image_manifest != 0);
  for (size_t pool = 0; pool < hil_config->pool_count && pool < HIL_MAX_POOLS; pool++)
    size += give_pool(reply + size, &hil_config->pools[pool]);
  return size;
}

static hil_span reserve_guarded(hil_area area, uint32_t pool, uint32_t size) {
  bool rest = area == HIL_AREA_WORK;
  if (!size && !rest) return (hil_span){0};
  HIL_REQUIRE(size <= UINT32_MAX - HIL_GUARDED(1), "no pool holds %u bytes", (unsigned)size);
  hil_span room = hil_pool_reserve(pool, HIL_GUARDED(size), rest);
  hil_span buffer = {room.data + HIL_GUARD_BYTES, rest ? room.size - HIL_GUARDED(0) : size};
  hil_guard(area, buffer.data, buffer.size);
  return buffer;
}

static uint32_t crc_of(const hil_program *program) {
  return hil_crc(0, program->start, program->size);
}

static size_t list_programs(uint8_t *reply) {
  size_t size = 0;
  for (size_t at = 0; at < hil_config->program_count && size < HIL_MAX_PAYLOAD; at++) {
    size += give_word(reply + size, (uint32_t)hil_config->programs[at].size);
    size += give_word(reply + size, crc_of(&hil_config->programs[at]));
  }
  return size;
}

static const hil_program *built_in(uint32_t crc) {
  for (size_t at = 0; at < hil_config->program_count; at++)
    if (crc_of(&hil_config->programs[at]) == crc) return &hil_config->programs[at];
  return NULL;
}

static hil_span take_reservation(hil_frame *request, hil_area area) {
  uint32_t pool = take_word(request), size = take_word(request);
  // Its size includes the zones, since each arena has its own.
  if (area == HIL_AREA_PLANNED) return hil_pool_reserve(pool, size, false);
  if (area != HIL_AREA_PROGRAM || pool < PROGRAM_BUILT_IN) return reserve_guarded(area, pool, size);
  const hil_program *program =
      pool == PROGRAM_IN_FLASH ? &hil_image_program : built_in(take_word(request));
  HIL_REQUIRE(program && program->size == size, "the image holds another program");
  HIL_REQUIRE((uintptr_t)program->start % HIL_ALIGNMENT == 0, "align the program to 16 bytes");
  job.is_in_flash = true;
  return (hil_span){(uint8_t *)(uintptr_t)program->start, size};
}

static void reserve(hil_frame *request) {
  hil_job_forget();
  hil_pools_release();
  job.stored = take_reservation(request, HIL_AREA_PROGRAM);
  job.planned = take_reservation(request, HIL_AREA_PLANNED);
  job.memory.scratch = take_reservation(request, HIL_AREA_SCRATCH);
  job.costs = take_reservation(request, HIL_AREA_COSTS);
  job.results = take_reservation(request, HIL_AREA_RESULTS);
  job.memory.work = take_reservation(request, HIL_AREA_WORK);
  job.memory.program = take_part(request, job.stored);
  job.memory.data = take_part(request, job.stored);
  job.memory.shared = take_part(request, job.planned);
}

// Where the last program lay. Other memory is not read: with ECC, that can fault before a write.
static hil_span last_stored;

// Replies with the checksum of the program's buffer, if an earlier job's program is still there.
static size_t held(uint8_t *reply) {
  bool same_place = job.stored.data == last_stored.data && job.stored.size == last_stored.size;
  return same_place ? give_word(reply, hil_crc(0, job.stored.data, job.stored.size)) : 0;
}

static void write_bytes(hil_frame *request) {
  hil_span buffer = take_buffer(request, true);
  uint32_t offset = take_word(request);
  give(within(buffer, offset, request->size), request->payload, request->size);
}

// Short at the buffer's end, since the host asks before it knows a dynamic size.
static size_t read_bytes(hil_frame *request, uint8_t *reply) {
  hil_span buffer = take_buffer(request, false);
  uint32_t offset = take_word(request), size = take_word(request);
  HIL_REQUIRE(size <= HIL_MAX_PAYLOAD, "%u bytes do not fit a reply", (unsigned)size);
  if (offset >= buffer.size) return 0;
  size_t left = buffer.size - offset;
  return give(reply, buffer.data + offset, size < left ? size : left);
}

static void fill(hil_frame *request) {
  hil_span part = take_part(request, job.planned);
  if (part.size) memset(part.data, (int)take_word(request), part.size);
}

static void load(hil_frame *request) {
  char method[MAX_METHOD_NAME + 1] = {0};
  uint32_t number = take_word(request);
  hil_span planned = take_part(request, job.planned);
  HIL_REQUIRE(number == job.loaded, "method %u is out of turn", (unsigned)number);
  HIL_REQUIRE(request->size <= MAX_METHOD_NAME, "the method's name is too long");
  HIL_REQUIRE(job.memory.work.data, "no memory is reserved");
  take(request, method, request->size);
  last_stored = job.stored;
  if (hil_config->clean_cache && !job.is_in_flash)
    hil_config->clean_cache(job.stored.data, job.stored.size);
  hil_job_load(method, planned);
}

static void rewind_method(hil_frame *request) {
  require_method();
  uint32_t method = take_word(request);
  hil_span results = take_part(request, job.results);
  hil_job_rewind(method, results, (uint8_t)take_word(request));
}

static void set_input(hil_frame *request) {
  require_method();
  uint32_t index = take_word(request);
  description given;
  take(request, &given, sizeof given);
  HIL_REQUIRE(given.kind <= HIL_KIND_TENSOR && given.rank <= HIL_MAX_RANK, "a malformed input");

  hil_tensor tensor = {.rank = given.rank, .dtype = given.dtype};
  memcpy(tensor.sizes, given.sizes, sizeof tensor.sizes);
  memcpy(tensor.dim_order, given.dim_order, sizeof tensor.dim_order);
  hil_value input = {.kind = given.kind};
  if (given.kind == HIL_KIND_TENSOR)
    input.tensor = &tensor;
  else
    memcpy(&input.integer, given.scalar, sizeof given.scalar);
  hil_runtime_set_input(index, &input);
}

static size_t describe(hil_frame *request, uint8_t *reply) {
  uint32_t table = take_word(request), index = take_word(request);
  const hil_value *value = value_at(table, index);
  description found = {.kind = value->kind};
  if (value->kind == HIL_KIND_TENSOR) {
    found.dtype = value->tensor->dtype;
    found.rank = value->tensor->rank;
    memcpy(found.sizes, value->tensor->sizes, found.rank * sizeof *found.sizes);
    memcpy(found.dim_order, value->tensor->dim_order, found.rank);
  } else if (value->kind < HIL_KIND_TENSOR) {
    memcpy(found.scalar, &value->integer, sizeof found.scalar);
  }
  return give(reply, &found, sizeof found);
}

// Replies with the number of steps, and then a step, an instruction and a value for each result
// that held only poison afterwards, as far as they fit.
static size_t run(hil_frame *request, uint8_t *reply) {
  require_method();
  bool thorough = take_word(request);
  uint32_t steps = 0;
  size_t size = sizeof steps;
  for (uint32_t next; (next = hil_runtime_next_instruction()) != HIL_NO_INSTRUCTION; steps++) {
    // So that a hang can be pinned on its instruction.
    hil_frame_send(HIL_PROGRESS, request->number, &next, sizeof next);
    const hil_result *untouched = hil_job_step(next);
    if (thorough) hil_job_require_intact(HIL_CHECK_ALL);
    hil_running_instruction = HIL_NO_INSTRUCTION;
    if (untouched && size + sizeof steps + sizeof *untouched <= HIL_MAX_PAYLOAD) {
      size += give(reply + size, &steps, sizeof steps);
      size += give(reply + size, untouched, sizeof *untouched);
    }
  }
  hil_job_require_intact(HIL_CHECK_COSTS);
  give(reply, &steps, sizeof steps);
  return size;
}

static size_t step(uint8_t *reply) {
  require_method();
  uint32_t next = hil_runtime_next_instruction();
  if (next != HIL_NO_INSTRUCTION) hil_job_step(next);
  hil_running_instruction = HIL_NO_INSTRUCTION;
  return give(reply, &next, sizeof next);
}

static size_t usage(uint8_t *reply) {
  require_method();
  hil_job_require_intact(HIL_CHECK_ALL);
  hil_usage used = hil_runtime_usage();
  uint64_t fields[] = {hil_stack_used(), used.work_bytes, used.scratch_bytes, used.npu_cycles};
  return give(reply, fields, sizeof fields);
}

size_t hil_handle(const hil_frame *frame, uint8_t *reply) {
  hil_frame request = *frame;
  hil_running_instruction = HIL_NO_INSTRUCTION;
  switch (request.type) {
  case HIL_HELLO: return hello(&request, reply);
  case HIL_RESERVE: reserve(&request); return 0;
  case HIL_WRITE: write_bytes(&request); return 0;
  case HIL_FILL: fill(&request); return 0;
  case HIL_LOAD: load(&request); return 0;
  case HIL_REWIND: rewind_method(&request); return 0;
  case HIL_SET_INPUT: set_input(&request); return 0;
  case HIL_RUN: return run(&request, reply);
  case HIL_STEP: return step(reply);
  case HIL_DESCRIBE: return describe(&request, reply);
  case HIL_READ: return read_bytes(&request, reply);
  case HIL_USAGE: return usage(reply);
  case HIL_HELD: return held(reply);
  case HIL_PROGRAMS: return list_programs(reply);
  default: hil_fail("there is no request %u", request.type);
  }
}
