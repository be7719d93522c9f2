"""A user's firmware: the agent's sources that go into it, its build, and its ELF."""
