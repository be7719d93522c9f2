// Stands in for the header of the Ethos-U's performance counters.
#pragma once

#include "ethosu_driver.h"

#if defined(ETHOSU55) + defined(ETHOSU65) + defined(ETHOSU85) != 1
#error The header needs to be told which NPU it serves.
#endif

#define ETHOSU_PMU_CCNT_Msk 0x80000000ul

enum ethosu_pmu_event_type { ETHOSU_PMU_NO_EVENT, ETHOSU_PMU_NPU_IDLE, ETHOSU_PMU_NPU_ACTIVE };

extern "C" {
void ETHOSU_PMU_PMCCNTR_CFG_Set_Start_Event(ethosu_driver *, ethosu_pmu_event_type);
void ETHOSU_PMU_PMCCNTR_CFG_Set_Stop_Event(ethosu_driver *, ethosu_pmu_event_type);
void ETHOSU_PMU_Enable(ethosu_driver *);
void ETHOSU_PMU_Disable(ethosu_driver *);
void ETHOSU_PMU_CYCCNT_Reset(ethosu_driver *);
void ETHOSU_PMU_CNTR_Enable(ethosu_driver *, uint32_t counters);
void ETHOSU_PMU_CNTR_Disable(ethosu_driver *, uint32_t counters);
uint64_t ETHOSU_PMU_Get_CCNTR(ethosu_driver *);
}
