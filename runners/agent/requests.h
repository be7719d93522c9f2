// The requests of the protocol. harness/pytest_executorch/protocol/messages.py is the other side.
#pragma once

#include "frame.h"

enum {
  HIL_HELLO = 1,
  HIL_RESERVE = 2,
  HIL_WRITE = 3,
  HIL_FILL = 4,
  HIL_LOAD = 5,
  HIL_REWIND = 6,
  HIL_SET_INPUT = 7,
  HIL_RUN = 8,
  HIL_STEP = 9,
  HIL_DESCRIBE = 10,
  HIL_READ = 11,
  HIL_USAGE = 12,
  HIL_HELD = 13,
  HIL_PROGRAMS = 14,
  HIL_BAUD = 15, // For our runner's serial link alone.

  HIL_DONE = 0x80,
  HIL_ERROR = 0x81,
  HIL_FAULT = 0x82,
  HIL_LOG = 0x83,
  HIL_PROGRESS = 0x84,
  HIL_NO_SESSION = 0x85,
};

// Carries out one request and returns the size of its reply, which is at most HIL_MAX_PAYLOAD.
size_t hil_handle(const hil_frame *request, uint8_t *reply);

// Is shown each intact frame first. True for one that is meant for the link, and not for the job.
bool hil_link_takes(const hil_frame *request);
