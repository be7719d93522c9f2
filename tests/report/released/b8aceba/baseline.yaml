# The baseline of pytest-executorch. --hil-update-baseline rewrites what is under `tests`.
# A threshold is how much worse a metric may get: an amount (0.5, 1K), a share (2%), or off.
format: 1
thresholds:
  error_steps: 0
  error_abs: 0.00001
  sqnr_db: 0.5
  float_ops: 0
  pte_bytes: 1%
  planned_bytes: 0
  flash_bytes: 1%
  ram_bytes: 1%
  peak_bytes: 1%
  stack_bytes: 5%
  cost: 2%
  npu_cycles: 2%
tests:
  test_released.py::test_conv[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: cortex-m
      error_steps: 0.0
      sqnr_db: 42.7274
      float_ops: 0
      pte_bytes: 3168
      planned_bytes: 1088
      flash_bytes: 26056
      ram_bytes: 54228
      peak_bytes: 2504
      stack_bytes: 2120
      cost: 207435
      cost_unit: instructions
      calls:
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
        cortex_m::quantized_conv2d.out: 1
      cost_by_operator:
        cortex_m::dequantize_per_tensor.out: 40945
        cortex_m::quantize_per_tensor.out: 53183
        cortex_m::quantized_conv2d.out: 113307
  test_released.py::test_float[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: portable
      error_abs: 0.0
      pte_bytes: 896
      planned_bytes: 96
      flash_bytes: 21688
      ram_bytes: 54228
      peak_bytes: 248
      stack_bytes: 1484
      cost: 3821
      cost_unit: instructions
      calls:
        aten::relu.out: 1
      cost_by_operator:
        aten::relu.out: 3821
  test_released.py::test_run[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - kind: run
      flow: cortex-m
      float_ops: 0
      pte_bytes: 2236
      planned_bytes: 48
      flash_bytes: 23816
      ram_bytes: 54228
      peak_bytes: 916
      stack_bytes: 2020
      cost: 16017
      cost_unit: instructions
      calls:
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
        cortex_m::quantized_linear.out: 1
      cost_by_operator:
        cortex_m::dequantize_per_tensor.out: 5433
        cortex_m::quantize_per_tensor.out: 6202
        cortex_m::quantized_linear.out: 4382
