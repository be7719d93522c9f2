// Stands in for the Ethos-U core driver's header. It declares only what the firmware may use, and
// hides the driver's state so that the firmware cannot come to depend on it.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern "C" {

struct ethosu_driver {
private:
  uint64_t state[16];
};

struct ethosu_hw_info {
  struct {
    uint32_t macs_per_cc; // A power of two's exponent.
  } cfg;
};

[[nodiscard]] int ethosu_init(ethosu_driver *, void *registers, const void *fast, size_t fast_size,
                              uint32_t secure, uint32_t privileged);
void ethosu_get_hw_info(ethosu_driver *, ethosu_hw_info *);
void ethosu_irq_handler(ethosu_driver *);
int ethosu_invoke_v3(ethosu_driver *, const void *commands, const int size, uint64_t *const regions,
                     const size_t *sizes, const int count, void *argument);

// The driver calls these.
void ethosu_inference_begin(ethosu_driver *, void *);
void ethosu_inference_end(ethosu_driver *, void *);
unsigned int ethosu_config_select(uint64_t address, int region);
void *ethosu_semaphore_create();
void ethosu_semaphore_destroy(void *);
int ethosu_semaphore_take(void *, uint64_t timeout);
int ethosu_semaphore_give(void *);
}
