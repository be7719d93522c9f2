description: Cortex-M3 on an MPS2
cpu: cortex-m3

memory:
  code: {origin: 0x00000000, size: 4M}
  ram: {origin: 0x20000000, size: 4M}

layout:
  code: code
  data: ram
  pools: [ram]
  stack: 32K

qemu:
  machine: mps2-an385
