extends: corstone-310
description: Corstone-310 (Cortex-M85, Ethos-U65-256)

npu:
  kind: ethos-u65
  system_config: Ethos_U65_High_End
  memory_mode: Dedicated_Sram_384KB

fvp:
  executables: [FVP_Corstone_SSE-310_Ethos-U65, VHT_Corstone_SSE-310_Ethos-U65]
