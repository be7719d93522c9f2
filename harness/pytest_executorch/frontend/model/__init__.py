"""The user's model and references, copied and exported."""
