#include "broker/cursor.h"

#include "broker/bound.h"
#include "broker/lines.h"

hf_cursor *hf_cursor_open(hf_queue *queue, uint8_t priority) {
    size_t at = 0;
    for (; at < queue->cursors.count; at++) {
        hf_cursor *other = queue->cursors.items[at];
        if (hf_cursor_priority(other) == priority) return other;
        if (hf_cursor_priority(other) < priority) break;
    }
    hf_cursor *cursor = hf_alloc(sizeof *cursor);
    cursor->queue = queue;
    cursor->log = hf_store_open_log(queue->broker->store, queue->id << HF_PRIORITY_BITS | priority);
    cursor->log->owner = cursor;
    HF_VEC_PUSH(queue->cursors, cursor);
    hf_cursor **cursors = queue->cursors.items;
    memmove(cursors + at + 1, cursors + at, (queue->cursors.count - 1 - at) * sizeof(hf_cursor *));
    cursors[at] = cursor;
    if (queue->consumer_count > 0) hf_bound_set_consuming(cursor, true);
    return cursor;
}

hf_cursor *hf_cursor_adopt(hf_broker *broker, uint64_t log_id) {
    const hf_message_log *log = hf_store_find_log(broker->store, log_id);
    if (log != NULL && log->owner != NULL) return log->owner;
    hf_queue *queue = hf_queue_by_id(broker, log_id >> HF_PRIORITY_BITS);
    return queue == NULL ? NULL : hf_cursor_open(queue, (uint8_t)log_id);
}

hf_cursor *hf_cursor_find(const hf_broker *broker, uint64_t log_id) {
    const hf_message_log *log = hf_store_find_log(broker->store, log_id);
    hf_cursor *cursor = log == NULL ? NULL : log->owner;
    return cursor == NULL || cursor->queue->deletion != 0 ? NULL : cursor;
}

static void resume_shelf(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    if (tag.kind != HF_SHELF_FAILED) hf_ranges_remove_all(&cursor->ready, offsets);
    if (tag.kind == HF_SHELF_DOOMED) hf_ranges_add_all(&cursor->moving[tag.value], offsets);
    if (tag.kind == HF_SHELF_BACKING_OFF) hf_ranges_add_all(&cursor->waiting, offsets);
    if (tag.kind == HF_SHELF_FAILED || tag.kind == HF_SHELF_BACKING_OFF) {
        hf_shelves_put(&cursor->failures, (hf_shelf_tag){HF_SHELF_FAILED, tag.value, 0}, offsets);
    }
}

void hf_cursor_resume(hf_cursor *cursor) {
    const hf_message_log *log = cursor->log;
    /* A salvaged folder may have lost messages that are still on a shelf. */
    hf_ranges lost = {0};
    HF_SHELVES_EACH (shelf, &cursor->shelves) hf_ranges_add_all(&lost, &shelf->offsets);
    hf_ranges_remove_all(&lost, &log->live);
    hf_shelves_remove(&cursor->shelves, &lost);
    hf_ranges_clear(&lost);

    hf_ranges_add_all(&cursor->ready, &log->live);
    HF_SHELVES_EACH (shelf, &cursor->shelves) resume_shelf(cursor, shelf->tag, &shelf->offsets);
    cursor->reached = hf_min(cursor->bound, log->end);
    hf_ranges_add_within(&cursor->repeats, &cursor->ready, (hf_range){0, cursor->reached});
    hf_ranges_add_all(&cursor->repeats, &cursor->waiting);
    cursor->graced_from = log->end;
    hf_cursor_recount(cursor);
}

void hf_cursor_free(hf_cursor *cursor) {
    hf_lines_reset(cursor);
    hf_ranges *sets[] = {&cursor->revived, &cursor->ready,   &cursor->out,      &cursor->waiting,
                         &cursor->repeats, &cursor->overdue, &cursor->uncounted};
    for (size_t i = 0; i < HF_COUNT(sets); i++) hf_ranges_clear(sets[i]);
    for (size_t i = 0; i < HF_DEATH_REASON_COUNT; i++) {
        hf_ranges_clear(&cursor->moving[i]);
        hf_ranges_clear(&cursor->stuck[i]);
    }
    hf_shelves_clear(&cursor->shelves);
    hf_shelves_clear(&cursor->failures);
    hf_shelves_clear(&cursor->staged);
    hf_list_remove(&cursor->unrecorded);
    cursor->log->owner = NULL;
    free(cursor);
}

hf_range hf_cursor_next_pending(const hf_cursor *cursor, uint64_t from) {
    hf_range ready = hf_ranges_next(&cursor->ready, from);
    hf_range waiting = hf_ranges_next(&cursor->waiting, from);
    if (hf_range_empty(waiting)) return ready;
    return hf_range_empty(ready) || waiting.first < ready.first ? waiting : ready;
}

void hf_cursor_give_back(hf_cursor *cursor, hf_range offsets) {
    hf_queue *queue = cursor->queue;
    hf_ranges_add(&cursor->ready, offsets);
    hf_ranges_add(&cursor->repeats, offsets);
    if (queue->counts_bytes) hf_ranges_add(&cursor->uncounted, offsets);
    if (cursor->lines != NULL) hf_lines_note_ready(cursor->lines, offsets);
    cursor->mortal_from = hf_min(cursor->mortal_from, offsets.first);
    cursor->overdue_changed = cursor->overdue.size > 0;
    queue->untended |= queue->sheds || cursor->overdue_changed;
    hf_queue_activate(queue);
}

void hf_cursor_take(hf_cursor *cursor, hf_range offsets, uint64_t bytes) {
    hf_ranges_remove(&cursor->ready, offsets);
    cursor->ready_bytes -= bytes;
    if (cursor->lines != NULL) hf_lines_note_taken(cursor->lines, offsets);
}

void hf_cursor_recount(hf_cursor *cursor) {
    cursor->ready_bytes = cursor->counting_end = 0;
    hf_ranges_clear(&cursor->uncounted);
    if (cursor->queue->counts_bytes) hf_ranges_add_all(&cursor->uncounted, &cursor->ready);
}

static void remove_from(hf_ranges *set, const hf_ranges *offsets) {
    if (set->size > 0) hf_ranges_remove_all(set, offsets);
}

void hf_cursor_forget(hf_cursor *cursor, const hf_ranges *offsets) {
    remove_from(&cursor->waiting, offsets);
    remove_from(&cursor->repeats, offsets);
    remove_from(&cursor->overdue, offsets);
    hf_shelves_remove(&cursor->failures, offsets);
    if (cursor->lines != NULL) hf_lines_release(cursor->lines, offsets);
    /* Its successors may have been held back. */
    if (cursor->lines != NULL || cursor->queue->rules.single_active)
        hf_queue_activate(cursor->queue);
}

hf_status hf_cursor_search(hf_cursor *cursor, hf_time_search *search) {
    const hf_ranges *live = &cursor->log->live;
    while (search->low < search->high) {
        uint64_t middle = search->low + (search->high - search->low) / 2;
        hf_range run = hf_ranges_next(live, middle);
        const hf_location *at = NULL;
        if (!hf_range_empty(run) && run.first < search->high) {
            hf_status status = hf_cursor_read(cursor, run.first, live, &at, NULL);
            if (status != HF_DONE) return status;
        }
        if (at != NULL && at->time_ms < search->time_ms) {
            search->low = run.first + 1;
        } else {
            search->high = middle;
        }
    }
    return HF_DONE;
}

hf_census hf_queue_census(const hf_queue *queue) {
    hf_census census = {0};
    HF_CURSORS_EACH (cursor, queue) {
        census.ready += cursor->ready.size;
        census.out += cursor->out.size;
        census.waiting += cursor->waiting.size;
        for (size_t i = 0; i < HF_DEATH_REASON_COUNT; i++) {
            census.moving += cursor->moving[i].size;
            census.stuck += cursor->stuck[i].size;
        }
    }
    return census;
}

hf_amount hf_queue_ready(const hf_queue *queue) {
    hf_amount ready = {0};
    HF_CURSORS_EACH (cursor, queue) {
        ready.count += cursor->ready.size;
        ready.bytes += queue->counts_bytes ? cursor->ready_bytes : 0;
    }
    return ready;
}
