extends: corstone-315
description: Corstone-320 (Cortex-M85, Ethos-U85-128)

npu:
  kind: ethos-u85
  macs: 128 # As in ExecuTorch's own tests.
  system_config: Ethos_U85_SYS_DRAM_Mid

fvp:
  executables: [FVP_Corstone_SSE-320]
