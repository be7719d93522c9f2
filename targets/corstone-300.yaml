description: Corstone-300 (Cortex-M55, Ethos-U55-128)
cpu: cortex-m55
fpu: auto

# The FVP's sizes, at their secure addresses. QEMU's AN547 has more BRAM and ISRAM.
memory:
  itcm: {origin: 0x10000000, size: 512K}
  bram: {origin: 0x11000000, size: 1M}
  dtcm: {origin: 0x30000000, size: 512K}
  isram: {origin: 0x31000000, size: 2M}
  ddr: {origin: 0x70000000, size: 256M}

layout:
  vectors: itcm
  code: bram # ExecuTorch's kernels for a transformer outgrow the ITCM.
  program: ddr
  data: dtcm
  pools: [dtcm, isram, ddr]
  stack: 32K
  heap: 16K

npu:
  kind: ethos-u55
  macs: 128
  base: 0x58102000
  irq: 56
  system_config: Ethos_U55_High_End_Embedded
  memory_mode: Shared_Sram
  sram: isram
  dram: ddr

uart: {driver: cmsdk, base: 0x59303000, clock: 25000000}

fvp:
  executables: [FVP_Corstone_SSE-300_Ethos-U55, VHT_Corstone_SSE-300_Ethos-U55]

qemu:
  machine: mps3-an547
  uart_irq: 33
