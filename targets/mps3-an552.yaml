extends: corstone-300
description: Arm MPS3 with the AN552 image (Cortex-M55, Ethos-U55-128)
clock: 32 MHz
board: true
fvp: null

flashers:
  mps3:
    note: AN552
    # The board's controller has an address map of its own.
    addresses: {itcm: 0x00000000, bram: 0x02000000, ddr: 0x0C000000}

qemu:
  stand_in: an AN547 stands in for the AN552
