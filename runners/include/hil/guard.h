// Guard zones: known bytes on both sides of a buffer, which show that something wrote outside it.
#pragma once

#include "hil/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_GUARD_BYTES 64u
// The room that a buffer takes with its two zones. The buffer starts HIL_GUARD_BYTES into it.
#define HIL_GUARDED(size) (HIL_ALIGN(size) + 2 * HIL_GUARD_BYTES)

// The numbers travel on the wire. The longest-lived kinds come first.
typedef enum {
  HIL_AREA_NONE,
  HIL_AREA_STACK,
  // From a reservation on.
  HIL_AREA_PROGRAM,
  HIL_AREA_SCRATCH,
  HIL_AREA_COSTS,
  HIL_AREA_RESULTS,
  HIL_AREA_WORK,
  // From a load on, but for an arena that methods share.
  HIL_AREA_PLANNED,
  HIL_AREA_UNPLANNED,
  HIL_AREA_FAST_SCRATCH,
  // For one instruction.
  HIL_AREA_TEMPORARY,
} hil_area;

// The offset of a breach that changed a buffer's own bytes, rather than its zones.
#define HIL_INSIDE 0

typedef struct {
  uint32_t area;  // HIL_AREA_NONE if all is well.
  int32_t offset; // Of the first damaged byte: -1 is just before the buffer, and 1 just after.
  uint32_t size;  // Of the buffer.
} hil_breach;

// Paints the zones before and after these bytes, for which the caller has left room.
void hil_guard(hil_area area, uint8_t *data, size_t size);

// Forgets the buffers of this kind and of all that follow it.
void hil_guards_release(hil_area first);

// The damaged zone with the lowest address, since an overrun goes on into its neighbours'.
hil_breach hil_guards_inspect(void);

#ifdef __cplusplus
}
#endif
