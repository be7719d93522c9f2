extends: mps3-an547
board: false # With no board in an inventory, QEMU runs it.

firmware:
  build: sh -c 'cmake -B build && cmake --build build --parallel'
  elf: build/app.elf
