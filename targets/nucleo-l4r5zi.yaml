description: ST Nucleo-L4R5ZI (Cortex-M4)
cpu: cortex-m4
fpu: fpv4-sp-d16
clock: 120 MHz
board: true
setup: nucleo-l4r5zi

memory:
  flash: {origin: 0x08000000, size: 2M}
  ram: {origin: 0x20000000, size: 640K}

layout:
  code: flash
  data: ram
  pools: [ram]
  stack: 16K

uart: {driver: stm32-lpuart, base: 0x40008000, clock: 4000000}

flashers:
  pyocd: stm32l4r5zitx
  openocd: board/st_nucleo_l4.cfg
  jlink: STM32L4R5ZI
  probe_rs: STM32L4R5ZI
