#include "broker/cursor.h"

/* The step grows until deliveries no longer wait for the bound. It is also the most messages that
 * a crash marks as redelivered without cause. */
enum {
    BOUND_STEP_MIN = 32,
    BOUND_STEP_MAX = 128 * 1024,
    BOUND_STEP_GROWTH = 4,
};

void hf_cursor_resume(hf_cursor *cursor) {
    HF_RANGES_EACH (offsets, &cursor->log->live) hf_ranges_add(&cursor->ready, offsets);
    cursor->delivered_end = hf_min(cursor->bound, cursor->log->end);
}

void hf_cursor_free(hf_cursor *cursor) {
    hf_ranges_clear(&cursor->ready);
    hf_ranges_clear(&cursor->settling);
    hf_list_remove(&cursor->unrecorded);
}

/* The next message to go out for the first time. */
static uint64_t first_fresh(const hf_cursor *cursor) {
    hf_range fresh = hf_ranges_next(&cursor->ready, cursor->delivered_end);
    return fresh.first < fresh.end ? fresh.first : cursor->log->end;
}

/* One record at a time, so that the one applied is always the last decided. */
static bool bound_should_move(const hf_cursor *cursor) {
    if (cursor->bound_pending) return false;
    if (cursor->bound_step == 0) return cursor->bound > cursor->delivered_end;
    return cursor->bound <= first_fresh(cursor) + cursor->bound_step / 2;
}

static void mind_bound(hf_queue *queue) {
    if (bound_should_move(&queue->cursor))
        hf_list_push(&queue->broker->unrecorded, &queue->cursor.unrecorded);
}

void hf_cursor_set_consuming(hf_queue *queue, bool consuming) {
    hf_cursor *cursor = &queue->cursor;
    cursor->bound_step = consuming ? (uint32_t)hf_max(cursor->bound_step, BOUND_STEP_MIN) : 0;
    mind_bound(queue);
}

bool hf_cursor_may_deliver(hf_queue *queue, uint64_t offset) {
    hf_cursor *cursor = &queue->cursor;
    if (offset < cursor->usable_bound) return true;
    if (!cursor->bound_stalled && cursor->bound_step > 0 && cursor->usable_bound > 0) {
        cursor->bound_step =
            (uint32_t)hf_min((uint64_t)cursor->bound_step * BOUND_STEP_GROWTH, BOUND_STEP_MAX);
    }
    cursor->bound_stalled = true;
    hf_cursor_set_consuming(queue, true);
    hf_cursor_record(queue);
    return false;
}

void hf_cursor_delivered(hf_queue *queue, hf_range offsets) {
    if (offsets.first == offsets.end) return;
    hf_cursor *cursor = &queue->cursor;
    hf_ranges_remove(&cursor->ready, offsets);
    cursor->delivered_end = hf_max(cursor->delivered_end, offsets.end);
    queue->broker->stats.delivered += offsets.end - offsets.first;
    mind_bound(queue);
}

static void start_bound_record(hf_queue *queue, uint64_t bound) {
    hf_buf *record = hf_record_start(queue->broker);
    hf_buf_add_u64(record, queue->id);
    hf_buf_add_u64(record, bound);
}

static void add_offsets(hf_buf *record, hf_range offsets) {
    hf_buf_add_u64(record, offsets.first);
    hf_buf_add_u64(record, offsets.end);
}

void hf_cursor_record(hf_queue *queue) {
    hf_broker *broker = queue->broker;
    hf_cursor *cursor = &queue->cursor;
    hf_list_remove(&cursor->unrecorded);
    if (queue->deletion != 0) return;
    if (cursor->settling.size > 0) {
        hf_buf *record = hf_record_start(broker);
        hf_buf_add_u64(record, queue->id);
        HF_RANGES_EACH (offsets, &cursor->settling) add_offsets(record, offsets);
        hf_record_propose(broker, HF_RECORD_SETTLE);
        hf_ranges_clear(&cursor->settling);
    }
    if (bound_should_move(cursor)) {
        uint64_t bound = cursor->bound_step == 0 ? cursor->delivered_end
                                                 : first_fresh(cursor) + cursor->bound_step;
        start_bound_record(queue, bound);
        hf_record_propose(broker, HF_RECORD_DELIVERY_BOUND);
        cursor->usable_bound = hf_min(cursor->usable_bound, bound);
        cursor->bound_pending = true;
    }
}

void hf_cursors_record(hf_broker *broker) {
    HF_LIST_EACH (link, &broker->unrecorded)
        hf_cursor_record(HF_CONTAINER(link, hf_queue, cursor.unrecorded));
    broker->record_by_ms = HF_NEVER;
}

hf_ticket hf_broker_barrier(hf_broker *broker) {
    hf_cursors_record(broker);
    return hf_store_last_index(broker->store);
}

static hf_range offsets_of(hf_held held) {
    return (hf_range){held.offset, held.offset + held.count};
}

/* Does all but the recording. Returns the queue when there is something to record. */
static hf_queue *decide_outcome(hf_broker *broker, hf_held held, hf_outcome outcome) {
    hf_queue *queue = hf_queue_by_id(broker, held.queue_id);
    if (queue == NULL || queue->deletion != 0) return NULL;
    if (outcome == HF_REQUEUE) {
        hf_ranges_add(&queue->cursor.ready, offsets_of(held));
        hf_queue_activate(queue);
        return NULL;
    }
    *(outcome == HF_ACCEPT ? &broker->stats.accepted : &broker->stats.dropped[HF_DROP_REJECTED]) +=
        held.count;
    return queue;
}

void hf_settle(hf_broker *broker, hf_held held, hf_outcome outcome) {
    hf_queue *queue = decide_outcome(broker, held, outcome);
    if (queue == NULL) return;
    hf_ranges_add(&queue->cursor.settling, offsets_of(held));
    hf_list_push(&broker->unrecorded, &queue->cursor.unrecorded);
}

void hf_cursor_settle_now(hf_broker *broker, hf_held held, hf_outcome outcome) {
    if (decide_outcome(broker, held, outcome) == NULL) return;
    hf_buf *record = hf_record_start(broker);
    hf_buf_add_u64(record, held.queue_id);
    add_offsets(record, offsets_of(held));
    hf_record_propose(broker, HF_RECORD_SETTLE);
}

void hf_cursor_save(hf_queue *queue, hf_buf *records) {
    if (queue->cursor.bound == 0) return;
    start_bound_record(queue, queue->cursor.bound);
    hf_record_save(queue->broker, HF_RECORD_DELIVERY_BOUND, records);
}

bool hf_apply_settle(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_queue *queue = hf_queue_by_id(broker, hf_read_u64(&reader));
    while (queue != NULL && reader.left > 0) {
        uint64_t first = hf_read_u64(&reader);
        hf_store_release(broker->store, queue->cursor.log, (hf_range){first, hf_read_u64(&reader)});
    }
    return queue != NULL && !reader.failed;
}

bool hf_apply_delivery_bound(hf_broker *broker, hf_span payload) {
    hf_reader reader = hf_reader_of(payload);
    hf_queue *queue = hf_queue_by_id(broker, hf_read_u64(&reader));
    if (queue == NULL) return false;
    hf_cursor *cursor = &queue->cursor;
    cursor->usable_bound = cursor->bound = hf_read_u64(&reader);
    cursor->bound_pending = cursor->bound_stalled = false;
    if (broker->serving) {
        mind_bound(queue);
        hf_queue_activate(queue);
    }
    return hf_reader_finished(&reader);
}
