/* A row's first word is:  due u48 | action u2 | failure u14 */
#include "broker/timers.h"

#include "broker/cursor.h"
#include "broker/heap.h"
#include "broker/mover.h"
#include "broker/time.h"
#include "store/memtable.h"

typedef enum {
    EXPIRE,
    END_BACK_OFF,
    END_DELAY,
} action;

enum {
    DUE_SHIFT = 16,
    ACTION_SHIFT = 14,
    FAILURES_MASK = (1 << ACTION_SHIFT) - 1,
    REVIVAL_STRIDE = 6257, /* Odd, and far from any simple fraction of the mask. */
    RETRY_READ_MS = 1000,
};

static size_t batch_size(const hf_broker *broker) {
    return hf_max(broker->row_budget / 16, 4);
}

/* Tells one failure of a message from its others. */
static uint64_t failure_bits(uint64_t value) {
    return (hf_failure_count(value) + (value >> 32) * REVIVAL_STRIDE) & FAILURES_MASK;
}

static hf_key earlier(hf_key a, hf_key b) {
    return hf_key_compare(a, b) < 0 ? a : b;
}

/* Forgets the timers after `last`, and the latest of the rest if they are too many. */
static void cut_heap(hf_timers *timers, hf_key last, size_t count_max) {
    hf_keys *heap = &timers->heap;
    hf_keys_sort(heap->items, heap->count);
    if (heap->count > count_max) last = earlier(last, heap->items[count_max - 1]);
    while (heap->count > 0 && hf_key_compare(heap->items[heap->count - 1], last) > 0) heap->count--;
    timers->cut = earlier(timers->cut, last);
    timers->horizon = earlier(timers->horizon, last);
}

static void set(hf_cursor *cursor, uint64_t offset, uint64_t due_ms, action what,
                uint64_t failure) {
    hf_broker *broker = cursor->queue->broker;
    hf_timers *timers = &broker->timers;
    hf_key key = {hf_min(due_ms, HF_TIME_MAX) << DUE_SHIFT | (uint64_t)what << ACTION_SHIFT |
                      failure_bits(failure),
                  cursor->log->id, offset};
    hf_store_add_row(broker->store, HF_TABLE_TIMERS, key);
    if (hf_key_compare(key, timers->lookup.job != NULL ? timers->cut : timers->horizon) > 0) return;
    hf_heap_push(&timers->heap, key);
    if (timers->heap.count > 4 * batch_size(broker)) {
        cut_heap(timers, HF_KEY_MAX, 2 * batch_size(broker));
    }
}

void hf_timers_note_message(hf_cursor *cursor, uint64_t offset, uint64_t time_ms, uint64_t label,
                            hf_span notes) {
    if (cursor->queue->is_holder) {
        set(cursor, offset, label, END_DELAY, 0);
    } else if (notes.size > 0 && !hf_queue_is_stream(cursor->queue)) {
        uint64_t due_ms = hf_time_after(time_ms, hf_notes_read(notes).ttl_ms);
        if (due_ms != HF_NEVER) set(cursor, offset, due_ms, EXPIRE, 0);
    }
}

void hf_timers_note_back_off(hf_cursor *cursor, uint64_t offset, uint64_t failure,
                             uint64_t due_ms) {
    set(cursor, offset, due_ms, END_BACK_OFF, failure);
}

void hf_timers_restore(hf_cursor *cursor, uint64_t offset, const hf_stored *stored) {
    for (hf_reader placements = hf_reader_of(stored->placements); placements.left > 0;) {
        hf_placement next = hf_read_placement(&placements);
        if (next.position.log != cursor->log->id) continue;
        hf_timers_note_message(cursor, offset, stored->time_ms, next.label, stored->message.notes);
    }
    HF_SHELVES_EACH (shelf, &cursor->shelves) {
        if (shelf->tag.kind == HF_SHELF_BACKING_OFF && hf_ranges_has(&shelf->offsets, offset)) {
            hf_timers_note_back_off(cursor, offset, shelf->tag.value, 0);
        }
    }
}

static hf_lookup rows_after(const hf_broker *broker, hf_key last, void (*done)(hf_lookup *)) {
    return (hf_lookup){
        .table = HF_TABLE_TIMERS,
        .from = {last.first, last.second, last.third + 1},
        .to = HF_KEY_MAX,
        .count_max = batch_size(broker),
        .done = done,
    };
}

static void take_rows(hf_lookup *lookup) {
    hf_broker *broker = HF_CONTAINER(lookup, hf_broker, timers.lookup);
    hf_timers *timers = &broker->timers;
    hf_keys *rows = &lookup->rows;
    if (lookup->failed) {
        /* The horizon is still at or before the place where the lookup began. */
        timers->missed = earlier(timers->horizon, timers->has_missed ? timers->missed : HF_KEY_MAX);
        if (!timers->has_missed) timers->probe_at_ms = broker->now_ms + RETRY_READ_MS;
        timers->has_missed = true;
    }
    for (size_t i = 0; i < rows->count; i++) HF_VEC_PUSH(timers->heap, rows->items[i]);
    bool more = rows->count == lookup->count_max;
    timers->horizon = earlier(timers->cut, more ? rows->items[rows->count - 1] : HF_KEY_MAX);
    cut_heap(timers, timers->horizon, SIZE_MAX);
    hf_lookup_free(lookup);
}

/* Once the missed rows can be read, all from there on fire again, as after a restart. */
static void end_probe(hf_lookup *probe) {
    hf_broker *broker = HF_CONTAINER(probe, hf_broker, timers.probe);
    hf_timers *timers = &broker->timers;
    timers->has_missed = probe->failed;
    timers->probe_at_ms = broker->now_ms + RETRY_READ_MS;
    if (!probe->failed) cut_heap(timers, timers->missed, SIZE_MAX);
    hf_lookup_free(probe);
}

static uint64_t probe_due(const hf_timers *timers) {
    return timers->has_missed && timers->probe.job == NULL ? timers->probe_at_ms : HF_NEVER;
}

static void start_probe(hf_broker *broker) {
    hf_timers *timers = &broker->timers;
    timers->probe = rows_after(broker, timers->missed, end_probe);
    if (hf_store_look_up(broker->store, &timers->probe)) end_probe(&timers->probe);
}

static bool runs_low(const hf_broker *broker) {
    const hf_timers *timers = &broker->timers;
    return timers->lookup.job == NULL && timers->heap.count < batch_size(broker) / 2 &&
           hf_key_compare(timers->horizon, HF_KEY_MAX) < 0;
}

static void read_on(hf_broker *broker) {
    hf_timers *timers = &broker->timers;
    timers->cut = HF_KEY_MAX;
    timers->lookup = rows_after(broker, timers->horizon, take_rows);
    timers->lookup.past_damage = true;
    if (hf_store_look_up(broker->store, &timers->lookup)) take_rows(&timers->lookup);
}

static action action_of(hf_key key) {
    return (action)hf_min((key.first & UINT16_MAX) >> ACTION_SHIFT, END_DELAY);
}

static void fire(hf_cursor *cursor, hf_key key) {
    uint64_t offset = key.third;
    if (action_of(key) == END_DELAY) {
        if (hf_ranges_has(&cursor->ready, offset)) hf_mover_release(cursor, offset);
    } else if (action_of(key) == EXPIRE) {
        if (!hf_cursor_is_unsettled(cursor, offset) || hf_ranges_has(&cursor->revived, offset))
            return;
        hf_ranges_add(&cursor->overdue, hf_range_at(offset));
        cursor->overdue_changed = true;
        hf_queue_unsettle(cursor->queue);
    } else if (hf_ranges_has(&cursor->waiting, offset) &&
               failure_bits(hf_shelves_value(&cursor->failures, offset)) ==
                   (key.first & FAILURES_MASK)) {
        hf_ranges_remove(&cursor->waiting, hf_range_at(offset));
        hf_cursor_give_back(cursor, hf_range_at(offset));
    }
}

/* HF_NEVER also while the next one waits for a read, or for the mover to catch up. */
static uint64_t next_due(const hf_broker *broker) {
    const hf_timers *timers = &broker->timers;
    if (timers->heap.count == 0) return HF_NEVER;
    hf_key next = timers->heap.items[0];
    if (hf_key_compare(next, timers->horizon) > 0) return HF_NEVER;
    const hf_cursor *holder =
        action_of(next) == END_DELAY ? hf_cursor_find(broker, next.second) : NULL;
    return holder != NULL && hf_mover_behind(holder->queue) ? HF_NEVER : next.first >> DUE_SHIFT;
}

void hf_timers_turn(hf_broker *broker) {
    hf_timers *timers = &broker->timers;
    if (broker->now_ms >= probe_due(timers)) start_probe(broker);
    if (runs_low(broker)) read_on(broker);
    for (size_t left = HF_TURN_BUDGET; left > 0 && next_due(broker) <= broker->now_ms; left--) {
        hf_key key = timers->heap.items[0];
        hf_heap_pop(&timers->heap);
        hf_cursor *cursor = hf_cursor_find(broker, key.second);
        if (cursor != NULL) fire(cursor, key);
    }
}

uint64_t hf_timers_next(const hf_broker *broker) {
    return runs_low(broker) ? 0 : hf_min(next_due(broker), probe_due(&broker->timers));
}

void hf_timers_free(hf_timers *timers) {
    hf_lookup_free(&timers->lookup);
    hf_lookup_free(&timers->probe);
    free(timers->heap.items);
    *timers = (hf_timers){0};
}
