"""RTT: a byte pipe through the RAM of a running board, served by a debug probe's tool."""
