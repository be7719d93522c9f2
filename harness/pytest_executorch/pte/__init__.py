"""Reading a .pte, and auditing what it holds."""
