description: ST Nucleo-F446RE (Cortex-M4)
cpu: cortex-m4
fpu: fpv4-sp-d16
clock: 180 MHz
board: true
setup: nucleo-f446re

memory:
  flash: {origin: 0x08000000, size: 512K}
  ram: {origin: 0x20000000, size: 128K}

layout:
  code: flash
  data: ram
  pools: [ram]

uart: {driver: stm32f4, base: 0x40004400, clock: 16000000}

flashers:
  pyocd: stm32f446retx
  openocd: board/st_nucleo_f4.cfg
  jlink: STM32F446RE
  probe_rs: STM32F446RE

qemu:
  machine: netduinoplus2
  stand_in: an STM32F405 stands in for the F446
  uart_index: 1
  uart_irq: 38
