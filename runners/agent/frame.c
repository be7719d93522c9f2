#include "frame.h"

#include <string.h>

#include "hil/port.h"

#define HEADER_BYTES 6
#define CRC_BYTES 4
#define MAX_PLAIN (HEADER_BYTES + HIL_MAX_PAYLOAD + CRC_BYTES)
#define COBS_BLOCK 254
#define MAX_STUFFED (MAX_PLAIN + MAX_PLAIN / COBS_BLOCK + 1)

// For both directions, since the host sends nothing new while a reply is due.
static uint8_t buffer[MAX_STUFFED + 2];
static size_t received; // Stays at MAX_STUFFED + 1 for a frame that is too long.

#define CRC_BIT(crc) ((crc) >> 1 ^ (0xEDB88320u & -((crc) & 1)))
#define CRC_NIBBLE(bits) CRC_BIT(CRC_BIT(CRC_BIT(CRC_BIT(bits))))
#define CRC_FOUR(first)                                                                            \
  CRC_NIBBLE(first), CRC_NIBBLE(first + 1), CRC_NIBBLE(first + 2), CRC_NIBBLE(first + 3)

uint32_t hil_crc(uint32_t crc, const void *bytes, size_t size) {
  static const uint32_t by_nibble[] = {CRC_FOUR(0u), CRC_FOUR(4u), CRC_FOUR(8u), CRC_FOUR(12u)};
  crc = ~crc;
  for (size_t i = 0; i < size; i++) {
    crc ^= ((const uint8_t *)bytes)[i];
    crc = crc >> 4 ^ by_nibble[crc & 15];
    crc = crc >> 4 ^ by_nibble[crc & 15];
  }
  return ~crc;
}

// In place. Returns the plain length, or 0 for a block that runs past the end.
static size_t unstuff(uint8_t *bytes, size_t size) {
  size_t plain = 0;
  for (size_t at = 0; at < size;) {
    size_t run = bytes[at++] - 1u;
    if (run > size - at) return 0;
    memmove(bytes + plain, bytes + at, run);
    plain += run;
    at += run;
    if (run < COBS_BLOCK && at < size) bytes[plain++] = 0;
  }
  return plain;
}

static bool parse(size_t stuffed, hil_frame *frame) {
  size_t size = stuffed <= MAX_STUFFED ? unstuff(buffer, stuffed) : 0;
  if (size < HEADER_BYTES + CRC_BYTES || size > MAX_PLAIN) return false;
  size -= CRC_BYTES;
  memcpy(&frame->crc, buffer + size, CRC_BYTES);
  if (frame->crc != hil_crc(0, buffer, size) || buffer[0] != HIL_PROTOCOL_VERSION) return false;
  frame->type = buffer[1];
  memcpy(&frame->number, buffer + 2, sizeof frame->number);
  frame->payload = buffer + HEADER_BYTES;
  frame->size = size - HEADER_BYTES;
  return true;
}

bool hil_frame_receive(hil_frame *frame) {
  // Bytes are only stored until the frame ends, so that a one-byte UART buffer keeps up.
  for (int byte; (byte = hil_config->read()) >= 0;) {
    if (byte == 0) {
      size_t stuffed = received;
      received = 0;
      if (parse(stuffed, frame)) return true;
    } else if (received <= MAX_STUFFED) {
      buffer[received++] = (uint8_t)byte;
    }
  }
  return false;
}

typedef struct {
  size_t code; // Where the current block's length goes.
  size_t end;
} stuffer;

static void close_block(stuffer *state) {
  buffer[state->code] = (uint8_t)(state->end - state->code);
  state->code = state->end++;
}

static void stuff(stuffer *state, const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] != 0) buffer[state->end++] = bytes[i];
    if (bytes[i] == 0 || state->end - state->code > COBS_BLOCK) close_block(state);
  }
}

void hil_frame_send(uint8_t type, uint32_t number, const void *payload, size_t size) {
  uint8_t header[HEADER_BYTES] = {HIL_PROTOCOL_VERSION, type};
  memcpy(header + 2, &number, sizeof number);
  uint32_t crc = hil_crc(hil_crc(0, header, sizeof header), payload, size);

  stuffer state = {.code = 1, .end = 2};
  stuff(&state, header, sizeof header);
  stuff(&state, payload, size);
  stuff(&state, (const uint8_t *)&crc, sizeof crc);
  close_block(&state);
  buffer[0] = buffer[state.code] = 0;
  received = 0;
  hil_config->write(buffer, state.end);
}
