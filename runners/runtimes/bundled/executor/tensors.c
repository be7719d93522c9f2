// Where each tensor of a method lies: in an arena, in the .pte or in its named data.
#include "hil/guard.h"
#include "hil/named_data.h"
#include "method.h"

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

static uint8_t *external_data(const method *m, fb_text key, size_t size) {
  const hil_span data = m->space->memory.data;
  const hil_named *entry = hil_named_find(data, key.chars, (size_t)key.length);
  HIL_REQUIRE(entry && entry->size == size, "the named data lacks the %zu bytes of '%.*s'", size,
              key.length, key.chars);
  return data.data + entry->bytes;
}

static bool is_shared(const method *m, uint32_t arena) {
  return arena == HIL_SHARED_ARENA && m->space->memory.shared.size;
}

// Arenas count from 1.
static hil_span find_arena(const method *m, uint32_t arena) {
  if (is_shared(m, arena)) return m->space->memory.shared;
  fb_vector sizes = fb_items(m->plan, PLAN_ARENA_SIZES, 8);
  uint64_t start = 0, size = 0, room = m->planned.size;
  for (uint32_t index = 1; index <= arena; index++) {
    if (index > 1) start += HIL_GUARDED((size_t)size);
    size = fb_scalar_at(sizes, index);
    HIL_REQUIRE(fits(start + HIL_GUARDED(0), size, room),
                "the method's arenas need more than %zu bytes", m->planned.size);
  }
  return (hil_span){m->planned.data + start + HIL_GUARD_BYTES, (size_t)size};
}

void guard_arenas(const method *m) {
  for (uint32_t index = 1; index < fb_items(m->plan, PLAN_ARENA_SIZES, 8).count; index++) {
    hil_span arena = find_arena(m, index);
    if (!is_shared(m, index)) hil_guard(HIL_AREA_PLANNED, arena.data, arena.size);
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

void load_tensor(const method *m, hil_tensor *tensor, fb_table table) {
  read_layout(tensor, table);
  fb_table allocation = fb_child(table, TENSOR_ALLOCATION), extra = fb_child(table, TENSOR_EXTRA);
  HIL_REQUIRE(!fb_scalar(extra, EXTRA_DEVICE, 1), "a tensor is on a device other than the CPU");
  uint32_t buffer = (uint32_t)fb_scalar(table, TENSOR_BUFFER, 4);
  size_t size = tensor->capacity;
  if (!size) return;
  if (fb_scalar(extra, EXTRA_EXTERNAL, 1)) {
    uint8_t *stored = external_data(m, fb_string(extra, EXTRA_NAME), size);
    tensor->data = allocation ? memcpy(planned_data(m, allocation, size), stored, size) : stored;
  } else if (allocation) {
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
