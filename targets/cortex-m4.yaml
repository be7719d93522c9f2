extends: cortex-m3
description: Cortex-M4 with an FPU on an MPS2
cpu: cortex-m4
fpu: fpv4-sp-d16

qemu:
  machine: mps2-an386
