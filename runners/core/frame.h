// Frames: COBS(version, type, request number, payload, CRC-32) between zero bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HIL_PROTOCOL_VERSION 2
#define HIL_MAX_PAYLOAD 1040

typedef struct {
  uint8_t type;
  uint32_t number;
  uint32_t crc;
  const uint8_t *payload; // Valid until the next frame is received.
  size_t size;
} hil_frame;

// Waits for the next intact frame, dropping anything else. False when the link has ended.
bool hil_frame_receive(hil_frame *frame);

void hil_frame_send(uint8_t type, uint32_t number, const void *payload, size_t size);
