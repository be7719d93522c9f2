"""The protocol, free of I/O, and the transports that carry it."""
