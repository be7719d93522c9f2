// Frames: COBS(version, type, request number, payload, CRC-32) between zero bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HIL_PROTOCOL_VERSION 3
#define HIL_MAX_PAYLOAD 1040

typedef struct {
  uint8_t type;
  uint32_t number;
  uint32_t crc;
  const uint8_t *payload; // Valid until the next frame is received or sent.
  size_t size;
} hil_frame;

// Reads up to the end of an intact frame, dropping anything else. False if the bytes run out first.
bool hil_frame_receive(hil_frame *frame);

void hil_frame_send(uint8_t type, uint32_t number, const void *payload, size_t size);

// The CRC-32 of the bytes that gave `crc`, followed by these. That of no bytes is 0.
uint32_t hil_crc(uint32_t crc, const void *bytes, size_t size);
