#include "flatbuffer.h"

#include "hil/log.h"

static hil_span file;

uint8_t *fb_bytes(uint64_t position, uint64_t size) {
  HIL_REQUIRE(position <= file.size && size <= file.size - position,
              "damaged program: it points past its own %zu bytes", file.size);
  return file.data + position;
}

uint64_t fb_read(uint64_t position, uint32_t width) {
  const uint8_t *bytes = fb_bytes(position, width);
  uint64_t value = 0;
  while (width--) value = value << 8 | bytes[width];
  return value;
}

static uint32_t follow(uint32_t position) {
  uint64_t target = position + fb_read(position, 4);
  fb_bytes(target, 4);
  return (uint32_t)target;
}

fb_table fb_open(hil_span opened) {
  HIL_REQUIRE(opened.size <= INT32_MAX, "the program is over 2 GiB");
  file = opened;
  return follow(0);
}

static uint32_t field_position(fb_table table, int field) {
  if (!table) return 0;
  uint64_t vtable = (uint64_t)((int64_t)table - (int32_t)fb_read(table, 4));
  uint32_t entry = 4 + 2 * (uint32_t)field;
  if (entry + 2 > fb_read(vtable, 2)) return 0;
  uint32_t offset = (uint32_t)fb_read(vtable + entry, 2);
  return offset ? table + offset : 0;
}

uint64_t fb_scalar(fb_table table, int field, uint32_t width) {
  uint32_t position = field_position(table, field);
  return position ? fb_read(position, width) : 0;
}

fb_table fb_child(fb_table table, int field) {
  uint32_t position = field_position(table, field);
  return position ? follow(position) : 0;
}

fb_vector fb_items(fb_table table, int field, uint32_t width) {
  uint32_t position = fb_child(table, field);
  if (!position) return (fb_vector){0, 0, width};
  fb_vector vector = {position + 4, (uint32_t)fb_read(position, 4), width};
  fb_bytes(vector.start, (uint64_t)vector.count * width);
  return vector;
}

static uint32_t item_position(fb_vector vector, uint64_t index) {
  HIL_REQUIRE(index < vector.count, "damaged program: it names item %llu of %u",
              (unsigned long long)index, (unsigned)vector.count);
  return vector.start + (uint32_t)index * vector.width;
}

uint64_t fb_scalar_at(fb_vector vector, uint64_t index) {
  return fb_read(item_position(vector, index), vector.width);
}

fb_table fb_child_at(fb_vector vector, uint64_t index) {
  return follow(item_position(vector, index));
}

fb_text fb_string(fb_table table, int field) {
  fb_vector chars = fb_items(table, field, 1);
  return (fb_text){(const char *)fb_bytes(chars.start, chars.count), (int)chars.count};
}
