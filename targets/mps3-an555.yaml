extends: corstone-310
description: Arm MPS3 with the AN555 image (Cortex-M85, Ethos-U55-256)
clock: 25 MHz
board: true
fvp: null

flashers:
  mps3: {note: AN555}
