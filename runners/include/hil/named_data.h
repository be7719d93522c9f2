// The contents of a program's .ptd files, which harness/pytest_executorch/protocol/payload.py has
// checked and indexed: a count, the entries, and then what they point to.
#pragma once

#include "hil/runtime.h"

#include <string.h>

typedef struct {
  // Offsets from the start of the index. The key ends in a zero, and the dim order follows `sizes`.
  uint32_t key, sizes, bytes;
  uint32_t key_length, size;
  int16_t dtype; // Negative for a delegate's bytes, which are no tensor.
  uint16_t rank;
} hil_named;

static inline uint32_t hil_named_count(hil_span data) {
  return data.size ? *(const uint32_t *)data.data : 0;
}

static inline const hil_named *hil_named_at(hil_span data, uint32_t index) {
  return (const hil_named *)(data.data + sizeof(uint32_t)) + index;
}

// Null if there is none.
static inline const hil_named *hil_named_find(hil_span data, const char *key, size_t length) {
  for (uint32_t index = 0; index < hil_named_count(data); index++) {
    const hil_named *entry = hil_named_at(data, index);
    if (entry->key_length == length && !memcmp(data.data + entry->key, key, length)) return entry;
  }
  return NULL;
}
