// A FlatBuffers reader that checks every access against the file and needs no alignment.
#pragma once

#include "../names.h"
#include "hil/runtime.h"

// A table's position in the file. An absent table is 0, and all its fields are absent.
typedef uint32_t fb_table;

typedef struct {
  uint32_t start;
  uint32_t count;
  uint32_t width; // Bytes an item.
} fb_vector;

// Makes `file` the one that the other functions read, and returns its root.
fb_table fb_open(hil_span file);

uint8_t *fb_bytes(uint64_t position, uint64_t size);
uint64_t fb_read(uint64_t position, uint32_t width);

// An absent field reads as 0 or as empty.
uint64_t fb_scalar(fb_table table, int field, uint32_t width);
fb_table fb_child(fb_table table, int field);
fb_vector fb_items(fb_table table, int field, uint32_t width);

uint64_t fb_scalar_at(fb_vector vector, uint64_t index);
fb_table fb_child_at(fb_vector vector, uint64_t index);

typedef struct {
  const char *chars;
  int length;
} fb_text;

fb_text fb_string(fb_table table, int field);
