/* The MPS3's AN547 image, at its secure addresses. */
ENTRY(Reset_Handler)

MEMORY {
  ITCM (rx) : ORIGIN = 0x10000000, LENGTH = 512K
  BRAM (rx) : ORIGIN = 0x11000000, LENGTH = 2M
  DTCM (rw) : ORIGIN = 0x30000000, LENGTH = 512K
}

SECTIONS {
  .isr_vector : { KEEP(*(.isr_vector)) } > ITCM
  .text : { *(.text .text.* .rodata .rodata.* .got .got.*) } > BRAM
  .ARM.extab : { *(.ARM.extab*) } > BRAM
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > BRAM
  .init_array : {
    constructors_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    constructors_end = .;
  } > BRAM
  /DISCARD/ : { *(.fini_array*) }

  .stack (NOLOAD) : { stack_bottom = .; . += 16K; stack_top = .; } > DTCM
  .data : { data_start = .; *(.data .data.*) data_end = .; } > DTCM AT > BRAM
  data_load = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* COMMON) bss_end = .; end = .; } > DTCM AT > DTCM
}
