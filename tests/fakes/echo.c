// The firmware's frame codec on standard input and output: it sends back each intact frame.
#include <stdio.h>

#include "frame.h"
#include "hil/port.h"

int hil_link_read(void) { return getchar(); }

void hil_link_write(const uint8_t *bytes, size_t size) { fwrite(bytes, 1, size, stdout); }

int main(void) {
  hil_frame frame;
  while (hil_frame_receive(&frame))
    hil_frame_send(frame.type, frame.number, frame.payload, frame.size);
  return 0;
}
