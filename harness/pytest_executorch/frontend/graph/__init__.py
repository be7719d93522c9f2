"""What can be read from torch's tensors and graphs."""
