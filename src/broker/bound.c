#include "broker/bound.h"

/* The step grows until deliveries no longer wait for the bound. It is also the most messages that
 * a crash marks as redelivered without cause. */
enum {
    STEP_MIN = 32,
    STEP_MAX = 128 * 1024,
    STEP_GROWTH = 4,
};

/* The next message to go out for the first time. */
static uint64_t first_fresh(const hf_cursor *cursor) {
    hf_range fresh = hf_ranges_next(&cursor->ready, cursor->reached);
    return hf_range_empty(fresh) ? cursor->log->end : fresh.first;
}

/* One record at a time, so that the one applied is always the last decided. */
static bool should_move(const hf_cursor *cursor) {
    if (cursor->bound_pending) return false;
    if (cursor->bound_step == 0) return cursor->bound > cursor->reached;
    return cursor->bound <= first_fresh(cursor) + cursor->bound_step / 2;
}

static void mind(hf_cursor *cursor) {
    if (should_move(cursor)) hf_list_push(&cursor->queue->broker->unrecorded, &cursor->unrecorded);
}

void hf_bound_set_consuming(hf_cursor *cursor, bool consuming) {
    if (hf_queue_is_stream(cursor->queue)) return;
    cursor->bound_step = consuming ? (uint32_t)hf_max(cursor->bound_step, STEP_MIN) : 0;
    mind(cursor);
}

void hf_bound_extend(hf_cursor *cursor, uint64_t offset) {
    if (!cursor->bound_stalled && cursor->bound_step > 0 && cursor->usable_bound > 0) {
        cursor->bound_step = (uint32_t)hf_min((uint64_t)cursor->bound_step * STEP_GROWTH, STEP_MAX);
    }
    cursor->bound_stalled = true;
    cursor->reached = hf_max(cursor->reached, offset);
    hf_bound_set_consuming(cursor, true);
}

void hf_bound_note_delivered(hf_cursor *cursor, uint64_t end) {
    cursor->reached = hf_max(cursor->reached, end);
    mind(cursor);
}

static void start_record(hf_cursor *cursor, uint64_t bound) {
    hf_buf *record = hf_record_start(cursor->queue->broker);
    hf_buf_add_u64(record, cursor->log->id);
    hf_buf_add_u64(record, bound);
}

bool hf_bound_decide(hf_cursor *cursor) {
    if (!should_move(cursor)) return false;
    uint64_t bound =
        cursor->bound_step == 0 ? cursor->reached : first_fresh(cursor) + cursor->bound_step;
    start_record(cursor, bound);
    cursor->usable_bound = hf_min(cursor->usable_bound, bound);
    cursor->bound_pending = true;
    return true;
}

void hf_bound_save(hf_cursor *cursor, hf_buf *records) {
    if (cursor->bound == 0) return;
    start_record(cursor, cursor->bound);
    hf_record_save(cursor->queue->broker, HF_RECORD_DELIVERY_BOUND, records);
}

bool hf_bound_apply(hf_cursor *cursor, hf_reader *fields) {
    cursor->usable_bound = cursor->bound = hf_read_u64(fields);
    cursor->bound_pending = cursor->bound_stalled = false;
    if (cursor->queue->broker->serving) {
        mind(cursor);
        hf_queue_activate(cursor->queue);
    }
    return hf_reader_finished(fields);
}
