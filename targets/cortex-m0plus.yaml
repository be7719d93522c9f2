extends: cortex-m3
description: Cortex-M0+ on an MPS2
cpu: cortex-m0plus

qemu:
  stand_in: a Cortex-M3 runs the M0+ code
