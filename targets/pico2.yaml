description: Raspberry Pi Pico 2 (Cortex-M33)
cpu: cortex-m33
fpu: fpv5-sp-d16
clock: 150 MHz
board: true
setup: pico2

memory:
  flash: {origin: 0x10000000, size: 4M}
  ram: {origin: 0x20000000, size: 520K}

layout:
  code: flash
  data: ram
  pools: [ram]
  stack: 16K

uart: {driver: pl011, base: 0x40070000, clock: 12000000}

flashers:
  pyocd: rp2350
  openocd: [interface/cmsis-dap.cfg, target/rp2350.cfg] # Newer than OpenOCD 0.12.0.
  jlink: RP2350_M33_0
  probe_rs: RP235x
  uf2: rp2350-arm-s
