"""From an exported model to a .pte, through the cache."""
