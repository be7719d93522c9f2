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
  test_models.py::test_gone[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: cortex-m
      error_steps: 0.0
      sqnr_db: 51.2129
      float_ops: 0
      pte_bytes: 1608
      planned_bytes: 32
      flash_bytes: 24120
      ram_bytes: 54228
      peak_bytes: 544
      stack_bytes: 2020
      cost: 14161
      cost_unit: instructions
      calls:
        aten::clamp.out: 1
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
      cost_by_operator:
        aten::clamp.out: 4194
        cortex_m::dequantize_per_tensor.out: 4951
        cortex_m::quantize_per_tensor.out: 5016
  test_models.py::test_net[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: cortex-m
      error_steps: 0.0
      sqnr_db: 39.4859
      float_ops: 0
      pte_bytes: 4624
      planned_bytes: 640
      flash_bytes: 26056
      ram_bytes: 54228
      peak_bytes: 3036
      stack_bytes: 2120
      cost: 219777
      cost_unit: instructions
      calls:
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
        cortex_m::quantized_conv2d.out: 2
      cost_by_operator:
        cortex_m::dequantize_per_tensor.out: 21977
        cortex_m::quantize_per_tensor.out: 37552
        cortex_m::quantized_conv2d.out: 160248
  test_models.py::test_softplus[corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: cortex-m
      error_steps: 0.0
      sqnr_db: 55.8354
      float_ops: 6
      pte_bytes: 3892
      planned_bytes: 144
      flash_bytes: 30040
      ram_bytes: 55304
      peak_bytes: 1892
      stack_bytes: 2020
      cost: 61253
      cost_unit: instructions
      calls:
        aten::div.out: 1
        aten::exp.out: 1
        aten::gt.Scalar_out: 1
        aten::log1p.out: 1
        aten::mul.out: 1
        aten::where.self_out: 1
        cortex_m::dequantize_per_tensor.out: 2
        cortex_m::quantize_per_tensor.out: 2
        cortex_m::quantized_linear.out: 1
      cost_by_operator:
        aten::div.out: 5062
        aten::exp.out: 3982
        aten::gt.Scalar_out: 5500
        aten::log1p.out: 4152
        aten::mul.out: 5062
        aten::where.self_out: 5710
        cortex_m::dequantize_per_tensor.out: 13300
        cortex_m::quantize_per_tensor.out: 13467
        cortex_m::quantized_linear.out: 5018
      float_operators:
      - aten::div.out from module '1' (Softplus)
      - aten::exp.out from module '1' (Softplus)
      - aten::gt.Scalar_out from module '1' (Softplus)
      - aten::log1p.out from module '1' (Softplus)
      - aten::mul.out from module '1' (Softplus)
      - aten::where.self_out from module '1' (Softplus)
  test_models.py::test_two[<b>`x`|y</b>-corstone-300]:
  - target: corstone-300
    launcher: qemu
    runtime: bundled
    toolchain: arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)
    checks:
    - flow: cortex-m
      error_steps: 0.0
      sqnr_db: 44.4006
      float_ops: 0
      pte_bytes: 2432
      planned_bytes: 160
      flash_bytes: 23816
      ram_bytes: 54228
      peak_bytes: 1028
      stack_bytes: 2020
      cost: 29147
      cost_unit: instructions
      calls:
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
        cortex_m::quantized_linear.out: 1
      cost_by_operator:
        cortex_m::dequantize_per_tensor.out: 12154
        cortex_m::quantize_per_tensor.out: 8583
        cortex_m::quantized_linear.out: 8410
    - kind: run
      flow: cortex-m
      float_ops: 0
      pte_bytes: 2432
      planned_bytes: 160
      flash_bytes: 23816
      ram_bytes: 54228
      peak_bytes: 1028
      stack_bytes: 2020
      cost: 29147
      cost_unit: instructions
      calls:
        cortex_m::dequantize_per_tensor.out: 1
        cortex_m::quantize_per_tensor.out: 1
        cortex_m::quantized_linear.out: 1
      cost_by_operator:
        cortex_m::dequantize_per_tensor.out: 12154
        cortex_m::quantize_per_tensor.out: 8583
        cortex_m::quantized_linear.out: 8410
