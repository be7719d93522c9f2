"""From a program and a target to a runner image."""
