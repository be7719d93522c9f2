// The firmware's frame codec on standard input and output: it sends back each intact frame.
#include <stdio.h>
#include <string.h>

#include "frame.h"
#include "hil/port.h"

static void write_bytes(const uint8_t *bytes, size_t size) { fwrite(bytes, 1, size, stdout); }

const hil_agent_config *hil_config = &(hil_agent_config){.read = getchar, .write = write_bytes};

int main(void) {
  hil_frame frame;
  uint8_t payload[HIL_MAX_PAYLOAD];
  while (hil_frame_receive(&frame))
    hil_frame_send(frame.type, frame.number, memcpy(payload, frame.payload, frame.size),
                   frame.size);
  return 0;
}
