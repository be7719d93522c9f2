extends: mps3-an552
description: Arm MPS3 with the AN547 image (Cortex-M55, Ethos-U55-128)

memory:
  bram: {size: 2M}
  isram: {size: 4M}

flashers:
  mps3: {note: AN547}

qemu:
  stand_in: null
