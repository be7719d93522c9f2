// A byte pipe through RAM, which a debug probe reads and writes while the core runs.
// Compile ports/rtt/rtt.c with these macros to change it:
//   HIL_RTT_SECTION       a section's name in quotes. With a data cache, it must be uncached RAM.
//   HIL_RTT_DOWN_BYTES    the buffer from the host. OpenOCD 0.12 needs room for a whole frame.
//   HIL_RTT_UP_BYTES      the buffer to the host. With room for a frame, a slow host loses nothing.
//   HIL_RTT_PATIENCE      how often a write looks for room before it takes the host to be gone.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Call both from one thread. The first call makes the pipe visible to the probe.
int hil_rtt_read(void); // The next byte, or -1 if none has arrived. It never waits.
void hil_rtt_write(const uint8_t *bytes, size_t size); // Waits for room while a host is reading.

#ifdef __cplusplus
}
#endif
