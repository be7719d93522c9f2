// What the harness generates for each image.
#pragma once

#include <stdint.h>

#define HIL_IDENTITY_BYTES 16

typedef struct {
  uint8_t *start, *end;
} hil_range;

extern const uint8_t hil_image_identity[HIL_IDENTITY_BYTES];
extern const hil_range hil_image_program; // Empty unless the .pte was linked into flash.
extern const hil_range hil_image_pools[];
extern const uint32_t hil_image_pool_count;
