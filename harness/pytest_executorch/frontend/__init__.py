"""From a model to a .pte, with the references that a verdict needs."""
