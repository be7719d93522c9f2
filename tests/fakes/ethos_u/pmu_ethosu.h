// Stands in for the header of the Ethos-U's performance counters.
#pragma once

#include "ethosu_driver.h"

#if defined(ETHOSU55) == defined(ETHOSU65)
#error The header needs to be told which NPU it serves.
#endif

#define ETHOSU_PMU_CCNT_Msk 0x80000000ul

extern "C" {
void ETHOSU_PMU_Enable(ethosu_driver *);
void ETHOSU_PMU_Disable(ethosu_driver *);
void ETHOSU_PMU_CYCCNT_Reset(ethosu_driver *);
void ETHOSU_PMU_CNTR_Enable(ethosu_driver *, uint32_t counters);
void ETHOSU_PMU_CNTR_Disable(ethosu_driver *, uint32_t counters);
uint64_t ETHOSU_PMU_Get_CCNTR(ethosu_driver *);
}
