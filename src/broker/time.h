/* time.h: the broker's own time, `broker->now_ms`. It starts out as the wall's, and then follows
 * the monotonic clock, so that a jump of the wall neither fires a timer nor strands one. How far
 * the two have parted is recorded, for the next start. */
#pragma once

#include "broker/state.h"

/* When the broker starts to lead. */
void hf_time_start(hf_broker *broker);
/* Reads the clock, and records a jump of the wall. */
void hf_time_turn(hf_broker *broker);

uint64_t hf_time_to_epoch(const hf_broker *broker, uint64_t time_ms);
uint64_t hf_time_from_epoch(const hf_broker *broker, uint64_t epoch_ms);

/* When a span that began during the millisecond `start_ms` is certainly over. */
static inline uint64_t hf_time_after(uint64_t start_ms, uint64_t span_ms) {
    return span_ms > HF_TIME_MAX ? HF_NEVER : start_ms + span_ms + (span_ms > 0);
}
static inline void hf_time_note_applied(hf_broker *broker, uint64_t time_ms) {
    broker->time.applied_ms = hf_max(broker->time.applied_ms, time_ms);
}

void hf_time_save(hf_broker *broker, hf_buf *records);
bool hf_apply_clock(hf_broker *broker, hf_span payload);
