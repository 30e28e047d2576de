#include "broker/shelving.h"

#include "broker/bound.h"
#include "broker/cursor.h"
#include "broker/lines.h"
#include "broker/timers.h"

#define KEPT_BUFFER_MAX (64 * HF_KIB)

void hf_shelving_stage(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    hf_shelves_put(&cursor->staged, tag, offsets);
    hf_list_push(&cursor->queue->broker->unrecorded, &cursor->unrecorded);
}

static void start_record(const hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    hf_buf *record = hf_record_start(cursor->queue->broker);
    hf_buf_add_u64(record, cursor->log->id);
    hf_buf_add_u8(record, (uint8_t)tag.kind);
    hf_buf_add_u64(record, tag.value);
    hf_buf_add_u64(record, tag.due_ms);
    hf_ranges_encode(offsets, record);
}

static void collect(hf_cursor *cursor, hf_buf *records) {
    hf_broker *broker = cursor->queue->broker;
    HF_SHELVES_EACH (shelf, &cursor->staged) {
        start_record(cursor, shelf->tag, &shelf->offsets);
        hf_record_save(broker, HF_RECORD_SHELVE, records);
    }
    hf_shelves_clear(&cursor->staged);
    if (hf_bound_decide(cursor)) hf_record_save(broker, HF_RECORD_DELIVERY_BOUND, records);
}

hf_ticket hf_shelving_record(hf_broker *broker, size_t more_size) {
    hf_buf *records = &broker->records;
    records->size = 0;
    for (hf_link *link; (link = hf_list_pop(&broker->unrecorded)) != NULL;) {
        hf_cursor *cursor = HF_CONTAINER(link, hf_cursor, unrecorded);
        if (cursor->queue->deletion == 0) collect(cursor, records);
    }
    broker->record_by_ms = HF_NEVER;
    hf_store_reserve(broker->store, records->size + more_size);
    hf_reader reader = hf_reader_of(hf_buf_span(records));
    for (hf_record record; hf_record_next(&reader, &record);) {
        hf_store_add_record(broker->store, record.type, record.payload);
    }
    if (records->capacity > KEPT_BUFFER_MAX) hf_buf_free(records);
    return hf_store_last_index(broker->store);
}

hf_ticket hf_broker_barrier(hf_broker *broker) {
    return hf_shelving_record(broker, 0);
}

void hf_shelving_record_one(hf_cursor *cursor, hf_shelf_tag tag, uint64_t offset) {
    hf_broker *broker = cursor->queue->broker;
    hf_ranges one = hf_ranges_of(hf_range_at(offset));
    hf_shelves_remove(&cursor->staged, &one);
    start_record(cursor, tag, &one);
    HF_ASSERT(HF_RECORD_HEAD_SIZE + broker->record.size == HF_SHELVE_ONE_SIZE);
    hf_record_propose(broker, HF_RECORD_SHELVE);
}

void hf_shelving_save(hf_cursor *cursor, hf_buf *records) {
    /* First, since reviving takes a message off its shelf. */
    if (cursor->revival_count > 0) {
        start_record(cursor, (hf_shelf_tag){HF_SHELF_REVIVED, cursor->revival_count, 0},
                     &cursor->revived);
        hf_record_save(cursor->queue->broker, HF_RECORD_SHELVE, records);
    }
    HF_SHELVES_EACH (shelf, &cursor->shelves) {
        start_record(cursor, shelf->tag, &shelf->offsets);
        hf_record_save(cursor->queue->broker, HF_RECORD_SHELVE, records);
    }
}

static void release(hf_cursor *cursor, const hf_ranges *offsets) {
    hf_shelves_remove(&cursor->shelves, offsets);
    HF_RANGES_EACH (run, offsets) hf_store_release(cursor->queue->broker->store, cursor->log, run);
}

static void revive(hf_cursor *cursor, const hf_ranges *offsets) {
    hf_shelves_remove(&cursor->shelves, offsets);
    hf_ranges_add_all(&cursor->revived, offsets);
    if (!cursor->queue->broker->serving) return;
    hf_lines_reset(cursor);
    HF_RANGES_EACH (run, offsets) hf_cursor_give_back(cursor, run);
}

static void set_back_off_timers(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    HF_RANGES_EACH (run, offsets) {
        for (uint64_t offset = run.first; offset < run.end; offset++) {
            hf_timers_note_back_off(cursor, offset, tag.value, tag.due_ms);
        }
    }
}

static void shelve(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    if (tag.due_ms != 0) set_back_off_timers(cursor, tag, offsets);
    tag.due_ms = 0;
    hf_shelves_put(&cursor->shelves, tag, offsets);
    /* It has to set an alarm for letting them go. */
    if (hf_shelf_keeps(tag.kind) && cursor->queue->broker->serving)
        hf_queue_activate(cursor->queue);
}

static void apply(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    if (cursor->revived.size > 0 && (tag.kind == HF_SHELF_GONE || hf_shelf_keeps(tag.kind))) {
        hf_ranges_remove_all(&cursor->revived, offsets);
    }
    if (tag.kind == HF_SHELF_GONE) {
        release(cursor, offsets);
        return;
    }
    hf_ranges live = {0};
    HF_RANGES_EACH (run, offsets) hf_ranges_add_within(&live, &cursor->log->live, run);
    if (tag.kind == HF_SHELF_REVIVED) {
        cursor->revival_count = tag.value;
        revive(cursor, &live);
    } else {
        shelve(cursor, tag, &live);
    }
    hf_ranges_clear(&live);
}

bool hf_shelving_apply(hf_cursor *cursor, hf_reader *fields) {
    hf_shelf_tag tag = {.kind = hf_read_u8(fields)};
    tag.value = hf_read_u64(fields);
    tag.due_ms = hf_read_u64(fields);
    hf_ranges offsets = {0};
    hf_ranges_decode(fields, &offsets);
    bool valid = hf_reader_finished(fields) && tag.kind < HF_SHELF_KIND_COUNT &&
                 tag.value < (tag.kind == HF_SHELF_DOOMED ? HF_DEATH_REASON_COUNT : HF_TIME_MAX);
    if (valid) apply(cursor, tag, &offsets);
    hf_ranges_clear(&offsets);
    return valid;
}
