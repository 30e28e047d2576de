#include "broker/time.h"

#include "base/log.h"
#include "broker/replica.h"

enum {
    READING_US_MAX = 200, /* A slower reading of both clocks was interrupted, and proves nothing. */
    JUMP_US_MIN = 500,
    NOTABLE_US = 1000000,
    AHEAD_RECORD_EVERY_MS = 10000,
};

#define SKEW_US_MAX ((int64_t)HF_TIME_MAX * 1000)

void hf_time_start(hf_broker *broker) {
    hf_time *time = &broker->time;
    hf_clock *clock = time->clock;
    time->skew_us = time->applied_skew_us;
    /* A wall that was set back may have been put right since. Assuming so makes timers late at
     * worst, never early. */
    int64_t start_us =
        time->running ? (int64_t)(clock->monotonic_us(clock) + time->offset_us)
                      : (int64_t)clock->wall_us(clock) + (time->skew_us < 0 ? time->skew_us : 0);
    uint64_t least_us = hf_max(time->applied_ms, broker->now_ms) * 1000;
    time->offset_us =
        hf_max(start_us < 0 ? 0 : (uint64_t)start_us, least_us) - clock->monotonic_us(clock);
    time->running = true;
    hf_time_turn(broker);
}

static uint64_t read_us(hf_broker *broker) {
    hf_time *time = &broker->time;
    uint64_t now_us = time->clock->monotonic_us(time->clock) + time->offset_us;
    broker->now_ms = hf_min(now_us / 1000, HF_TIME_MAX);
    return now_us;
}

void hf_broker_read_clock(hf_broker *broker) {
    if (broker->serving) read_us(broker);
}

uint64_t hf_broker_time(hf_broker *broker) {
    const hf_time *time = &broker->time;
    return time->running ? (time->clock->monotonic_us(time->clock) + time->offset_us) / 1000 : 0;
}

void hf_broker_follow_time(hf_broker *broker, uint64_t time_ms) {
    hf_time *time = &broker->time;
    time->offset_us = hf_min(time_ms, HF_TIME_MAX) * 1000 - time->clock->monotonic_us(time->clock);
    time->running = true;
}

static void start_clock_record(hf_broker *broker, uint64_t time_ms, int64_t skew_us) {
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, time_ms);
    hf_buf_add_u64(record, (uint64_t)skew_us);
}

void hf_time_turn(hf_broker *broker) {
    hf_time *time = &broker->time;
    uint64_t before_us = read_us(broker);
    uint64_t wall_us = time->clock->wall_us(time->clock);
    if (read_us(broker) - before_us > READING_US_MAX || broker->stopping) return;
    int64_t jump_us = time->skew_us - (int64_t)(before_us - wall_us);
    /* Ahead of the wall, the next start goes on from the last time that was recorded. */
    bool stale =
        time->skew_us > NOTABLE_US && broker->now_ms - time->recorded_ms >= AHEAD_RECORD_EVERY_MS;
    if (llabs(jump_us) < JUMP_US_MIN && !stale) return;
    if (llabs(jump_us) > NOTABLE_US) {
        hf_log(HF_LOG_WARNING, "the system clock has jumped by %.3f s; timers keep their pace",
               (double)jump_us / 1e6);
    }
    time->skew_us -= jump_us;
    time->recorded_ms = broker->now_ms;
    start_clock_record(broker, broker->now_ms, time->skew_us);
    hf_record_propose(broker, HF_RECORD_CLOCK);
}

static uint64_t shift(uint64_t time_ms, int64_t by_us) {
    int64_t shifted =
        (int64_t)hf_min(time_ms, HF_TIME_MAX) + (by_us + (by_us < 0 ? -500 : 500)) / 1000;
    return shifted < 0 ? 0 : (uint64_t)shifted;
}

uint64_t hf_time_to_epoch(const hf_broker *broker, uint64_t time_ms) {
    return shift(time_ms, -broker->time.skew_us);
}

uint64_t hf_time_from_epoch(const hf_broker *broker, uint64_t epoch_ms) {
    return shift(epoch_ms, broker->time.skew_us);
}

void hf_time_save(hf_broker *broker, hf_buf *records) {
    start_clock_record(broker, broker->time.applied_ms, broker->time.applied_skew_us);
    hf_record_save(broker, HF_RECORD_CLOCK, records);
}

bool hf_apply_clock(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    uint64_t time_ms = hf_read_u64(&reader);
    int64_t skew_us = (int64_t)hf_read_u64(&reader);
    if (!hf_reader_finished(&reader) || time_ms > HF_TIME_MAX || skew_us > SKEW_US_MAX ||
        skew_us < -SKEW_US_MAX) {
        return false;
    }
    hf_time_note_applied(broker, time_ms);
    broker->time.applied_skew_us = skew_us;
    return true;
}
