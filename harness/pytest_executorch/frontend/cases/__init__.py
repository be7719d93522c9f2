"""Makes cases of whatever a test gives."""
