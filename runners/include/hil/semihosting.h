// A pipe for the agent on a simulator, which needs no UART. On a board it faults.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The core stands still while it waits for a byte, and the simulation ends after the job's last.
int hil_semihosting_read(void);
void hil_semihosting_write(const uint8_t *bytes, size_t size);

#ifdef __cplusplus
}
#endif
