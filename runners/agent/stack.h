// The high-water mark of the stack that the application named. With none, all of these give 0.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void hil_stack_paint(void);
uint32_t hil_stack_used(void); // Since the last paint.
uint32_t hil_stack_size(void);
bool hil_stack_overflowed(void);
