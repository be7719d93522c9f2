extends: cortex-m3
description: Cortex-M7 with a double-precision FPU on an MPS2
cpu: cortex-m7
fpu: fpv5-d16

qemu:
  machine: mps2-an500
