/* alarms.h: gives a queue a turn at a set time. Each queue has one alarm, which it sets anew on
 * each turn, so alarms need not outlast the process. */
#pragma once

#include "broker/state.h"

/* Keeps an earlier one. HF_NEVER sets none. */
void hf_alarm_set(hf_queue *queue, uint64_t due_ms);
/* Activates the queues that are due. */
void hf_alarms_ring(hf_broker *broker);
uint64_t hf_alarms_next(const hf_broker *broker);
