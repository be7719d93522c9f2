"""What executes an image: simulators, the host and boards."""
