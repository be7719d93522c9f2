extends: cortex-m3
description: Cortex-M33 with an FPU on an MPS2
cpu: cortex-m33
fpu: fpv5-sp-d16

# Secure addresses: the core starts in the secure state.
memory:
  code: {origin: 0x10000000, size: 4M}
  ram: {origin: 0x38000000, size: 4M}

qemu:
  machine: mps2-an505
