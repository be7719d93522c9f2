description: ST Nucleo-H743ZI (Cortex-M7)
cpu: cortex-m7
fpu: fpv5-d16
clock: 480 MHz
board: true
setup: nucleo-h743zi

memory:
  flash: {origin: 0x08000000, size: 2M}
  dtcm: {origin: 0x20000000, size: 128K}
  axi: {origin: 0x24000000, size: 512K}
  d2: {origin: 0x30000000, size: 288K}

layout:
  code: flash
  data: dtcm
  pools: [dtcm, axi, d2]
  stack: 16K

uart: {driver: stm32, base: 0x40004800, clock: 64000000}

flashers:
  pyocd: stm32h743xx
  openocd: board/st_nucleo_h743zi.cfg
  jlink: STM32H743ZI
  probe_rs: STM32H743ZI
