extends: corstone-300
description: Corstone-310 (Cortex-M85, Ethos-U55-256)
cpu: cortex-m85

memory:
  itcm: {origin: 0x10000000, size: 32K}
  bram: {origin: 0x11000000, size: 2M}
  dtcm: {origin: 0x30000000, size: 32K}
  isram: {origin: 0x31000000, size: 4M}

layout:
  vectors: bram
  data: isram
  pools: [isram, ddr]

npu:
  macs: 256
  base: 0x50004000
  irq: 16

fvp:
  executables: [FVP_Corstone_SSE-310, VHT_Corstone_SSE-310]

qemu:
  boot_address: 0x00000000
  stand_in: a Cortex-M55 stands in for the M85
