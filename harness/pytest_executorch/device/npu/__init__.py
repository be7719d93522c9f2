"""A model of the Ethos-U55 and U65, which runs a delegate's command stream on the host."""
