# The known failures of pytest-executorch. --hil-update-known-failures rewrites this file.
# Each test has to fail at its stage, for its cause. Numbers in a cause may vary.
format: 1
tests:
  counts_and_float_compute:
    stage: audit
    cause: 'the call counts differ from ops: aten::convolution: expected 0, found 1'
  crash:
    stage: firmware
    cause: 'the runner faulted on sabotaged (qemu, bundled runtime): HardFault: undefined instruction: aten::relu.out'
  does_not_fit:
    stage: build
    cause: 'the program does not fit custom: it needs 16,960 bytes of RAM (16,000 for planned memory, 960 for the runtime), and 3,632 are available (3,632 in ram).'
  faulty_pass:
    stage: quantize
    cause: 'a pass changes what the model computes: doubled, before_quantize[0]'
  float_into_int8:
    stage: audit
    cause: 'an int8-only kernel gets a float32 tensor: instruction 3 of 5, cortex_m::quantized_conv2d.out'
  low_sqnr:
    stage: quantize
    cause: 'quantization damages the model: output has an SQNR of 0.7 dB, below min_sqnr_db=10'
  no_kernel:
    stage: build
    cause: 'ExecuTorch 1.5.1 has no portable, quantized or Cortex-M kernel for aten::hardswish.out, so no Cortex-M build could run this program: decompose or quantize the operator.'
  pass_raises:
    stage: compile
    cause: 'compilation failed at step ''lower'', in the pass ValidateCortexMExplicitLayoutPass: RuntimeError: Cortex-M layout copy channels_last_permute_copy_default must move an int8 tensor.'
  refused_in_a_later_sample:
    stage: firmware
    cause: 'the runner refused on sabotaged (qemu, bundled runtime): no: aten::relu.out'
  stray_write:
    stage: firmware
    cause: 'a stray write on sabotaged (qemu, bundled runtime) reached byte 1 before the start of the planned memory (96 bytes): aten::relu.out'
  unset_state:
    stage: device
    cause: 'the output on corstone-300 (qemu, bundled runtime) differs from the float model: aten::add.out'
  unwritten:
    stage: device
    cause: 'the output on sabotaged (qemu, bundled runtime) differs from the float model: aten::relu.out'
  wrong_custom_kernel:
    stage: device
    cause: 'the output on host (native, executorch runtime) differs from the float model: my_ops::soft_clip.out'
  wrong_in_a_later_sample:
    stage: device
    cause: 'the output on sabotaged (qemu, bundled runtime) differs from the float model: aten::relu.out'
  wrong_lowering:
    stage: lower
    cause: 'the lowered graph differs from the quantized model, already on the host: aten::relu'
  wrong_on_host:
    stage: device
    cause: 'the output on host (native, executorch runtime) differs from the float model: aten::cat.out'
