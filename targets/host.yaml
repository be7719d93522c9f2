description: This computer, running programs compiled for a Cortex-M55
cpu: cortex-m55
native: true
