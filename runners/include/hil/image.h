// What the harness generates for each image.
#pragma once

#include "hil/agent.h"

#define HIL_IDENTITY_BYTES 16

extern const uint8_t hil_image_identity[HIL_IDENTITY_BYTES];
extern const hil_program hil_image_program; // Empty unless the .pte was linked into flash.

// For our own runner: what the linker left free.
const hil_pool *hil_image_pools(size_t *count);

// For an application: the operators and the runtime, as text that the host reads from the ELF.
extern const char hil_image_manifest[];
