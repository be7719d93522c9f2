description: Nordic nRF52840 DK (Cortex-M4)
cpu: cortex-m4
fpu: fpv4-sp-d16
clock: 64 MHz
board: true
setup: nrf52840-dk

memory:
  flash: {origin: 0x00000000, size: 1M}
  ram: {origin: 0x20000000, size: 256K}

layout:
  code: flash
  data: ram
  pools: [ram]
  stack: 16K

uart: {driver: nrf, base: 0x40002000, clock: 16000000}

flashers:
  pyocd: nrf52840
  openocd: board/nordic_nrf52_dk.cfg
  jlink: nRF52840_xxAA
  probe_rs: nRF52840_xxAA
