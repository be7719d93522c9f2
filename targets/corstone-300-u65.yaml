extends: corstone-300
description: Corstone-300 (Cortex-M55, Ethos-U65-256)

npu:
  kind: ethos-u65
  macs: 256
  system_config: Ethos_U65_High_End
  memory_mode: Dedicated_Sram_384KB

fvp:
  executables: [FVP_Corstone_SSE-300_Ethos-U65, VHT_Corstone_SSE-300_Ethos-U65]
