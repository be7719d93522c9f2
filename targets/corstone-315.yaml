description: Corstone-315 (Cortex-M85, Ethos-U65-256)
cpu: cortex-m85
fpu: auto

# At their secure addresses. The BRAM at 0x12000000 is left out, since QEMU's AN547 has none there.
memory:
  itcm: {origin: 0x10000000, size: 32K}
  rom: {origin: 0x11000000, size: 64K}
  dtcm: {origin: 0x30000000, size: 32K}
  isram: {origin: 0x31000000, size: 4M}
  ddr: {origin: 0x70000000, size: 256M}

layout:
  vectors: rom
  code: ddr
  data: isram
  pools: [isram, ddr]
  stack: 32K
  heap: 16K

npu:
  kind: ethos-u65
  macs: 256
  base: 0x50004000
  irq: 16
  system_config: Ethos_U65_High_End
  memory_mode: Dedicated_Sram_384KB
  sram: isram
  dram: ddr

fvp:
  executables: [FVP_Corstone_SSE-315]
  board: mps4

qemu:
  machine: mps3-an547
  boot_address: 0x00000000
  stand_in: a Corstone-300 with its Cortex-M55 stands in
