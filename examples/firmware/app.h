// What the application's files share.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

extern uint8_t stack_bottom[], stack_top[];

void tick_init(void);
uint32_t tick_milliseconds(void);
uint32_t tick_cycles(void);

void uart_init(void);
bool uart_has_input(void);
int uart_read(void); // The next byte, or -1.
void uart_write(const uint8_t *bytes, size_t size);

void testing_init(void);
void testing_poll(void);
void testing_fault(const uint32_t *stacked);
