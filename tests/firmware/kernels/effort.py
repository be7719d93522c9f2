import os

# Multiplies the number of random cases and of fuzzer runs.
EFFORT = int(os.environ.get("HIL_KERNEL_EFFORT", "1"))
