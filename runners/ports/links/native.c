// The link of a host process: the same two files as over semihosting.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "hil/port.h"

static FILE *requests;
static int replies = -1;

void hil_link_open(void) {
  requests = fopen("requests.bin", "rb");
  replies = open("replies.bin", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!requests || replies < 0) {
    perror("cannot open requests.bin and replies.bin");
    _exit(1);
  }
}

int hil_link_read(void) { return getc_unlocked(requests); }

void hil_link_write(const uint8_t *bytes, size_t size) {
  if (replies >= 0 && write(replies, bytes, size) != (ssize_t)size) {
    perror("cannot write replies.bin");
    _exit(1);
  }
}

void hil_link_close(void) { _exit(0); }
