#include "broker/shedding.h"

#include "broker/alarms.h"
#include "broker/cursor.h"
#include "broker/fate.h"
#include "broker/shelving.h"
#include "broker/time.h"

static hf_status out_of_budget(hf_queue *queue) {
    hf_queue_activate(queue);
    return HF_AGAIN;
}

/* A run's size is the difference of two running totals. Each is entered as it is read, so that
 * waiting for the second never costs the first. */
static hf_status count_run(hf_cursor *cursor, hf_range run) {
    const hf_location *at = NULL;
    hf_status status = hf_cursor_read(cursor, run.first, &cursor->uncounted, &at, NULL);
    if (status != HF_DONE) return status;
    hf_ranges_remove(&cursor->uncounted, (hf_range){run.first, run.end - 1});
    cursor->ready_bytes -= at->bytes_end - at->body_size;
    cursor->counting_end = run.end;
    return HF_DONE;
}

static hf_status count_run_end(hf_cursor *cursor) {
    const hf_location *at = NULL;
    hf_range last = hf_range_at(cursor->counting_end - 1);
    hf_status status = hf_cursor_read(cursor, last.first, &cursor->uncounted, &at, NULL);
    if (status != HF_DONE) return status;
    hf_ranges_remove(&cursor->uncounted, last);
    cursor->ready_bytes += at->bytes_end;
    cursor->counting_end = 0;
    return HF_DONE;
}

hf_status hf_shedding_count_bytes(hf_queue *queue) {
    if (!queue->counts_bytes) return HF_DONE;
    size_t left = HF_TURN_BUDGET;
    HF_CURSORS_EACH (cursor, queue) {
        for (; cursor->uncounted.size > 0; left--) {
            if (left == 0) return out_of_budget(queue);
            hf_status status = cursor->counting_end != 0
                                   ? count_run_end(cursor)
                                   : count_run(cursor, hf_ranges_next(&cursor->uncounted, 0));
            if (status != HF_DONE) return status;
        }
    }
    return HF_DONE;
}

bool hf_shedding_has_expired(const hf_cursor *cursor, uint64_t offset, const hf_location *at,
                             const hf_message *message) {
    uint64_t ttl_ms = cursor->queue->rules.ttl_ms;
    if (message->notes.size > 0) ttl_ms = hf_min(ttl_ms, hf_notes_read(message->notes).ttl_ms);
    return hf_time_after(at->time_ms, ttl_ms) <= cursor->queue->broker->now_ms &&
           !hf_ranges_has(&cursor->revived, offset);
}

/* Expires those at the start of a pending run that have outlived `ttl_ms`. HF_EMPTY when it has
 * come to one that has not. */
static hf_status expire_run(hf_cursor *cursor, hf_range run, uint64_t ttl_ms, size_t *left) {
    hf_queue *queue = cursor->queue;
    bool is_ready = hf_ranges_has(&cursor->ready, run.first);
    hf_status status = HF_DONE;
    hf_range expired = {run.first, ttl_ms == 0 && !queue->counts_bytes ? run.end : run.first};
    uint64_t bytes = 0;
    for (const hf_location *at = NULL; expired.end < run.end; expired.end++, --*left) {
        status = *left == 0
                     ? out_of_budget(queue)
                     : hf_cursor_read(cursor, expired.end,
                                      is_ready ? &cursor->ready : &cursor->waiting, &at, NULL);
        if (status != HF_DONE) break;
        uint64_t due_ms = hf_time_after(at->time_ms, ttl_ms);
        if (due_ms > queue->broker->now_ms) {
            hf_alarm_set(queue, due_ms);
            status = HF_EMPTY;
            break;
        }
        bytes += at->body_size;
    }
    if (is_ready) hf_cursor_take(cursor, expired, bytes);
    hf_fate_die(cursor, expired, HF_DEATH_EXPIRED);
    return status;
}

static hf_status expire_overdue(hf_cursor *cursor, size_t *left) {
    const hf_range offered = {0, cursor->graced_from};
    for (uint64_t from = 0;;) {
        hf_range overdue = hf_range_overlap(hf_ranges_next(&cursor->overdue, from), offered);
        hf_range pending = hf_cursor_next_pending(cursor, overdue.first);
        if (hf_range_empty(overdue) || hf_range_empty(pending)) break;
        hf_range both = hf_range_overlap(overdue, pending);
        hf_status status = hf_range_empty(both) ? HF_DONE : expire_run(cursor, both, 0, left);
        if (status != HF_DONE) return status;
        from = hf_max(both.first, both.end);
    }
    cursor->overdue_changed = !hf_range_empty(hf_ranges_next(&cursor->overdue, offered.end));
    return HF_DONE;
}

/* Times never go down within a log, so only its oldest messages need a look. */
static hf_status expire_oldest(hf_cursor *cursor, size_t *left) {
    hf_status status = HF_DONE;
    while (status == HF_DONE) {
        hf_range run = hf_cursor_next_pending(cursor, cursor->mortal_from);
        run.end = hf_min(run.end, cursor->graced_from);
        if (hf_range_empty(run)) break;
        hf_range spared = hf_range_overlap(run, hf_ranges_next(&cursor->revived, run.first));
        if (!hf_range_empty(spared)) run.end = spared.first;
        cursor->mortal_from = hf_range_empty(run) ? spared.end : run.first;
        if (!hf_range_empty(run))
            status = expire_run(cursor, run, cursor->queue->rules.ttl_ms, left);
    }
    return status == HF_EMPTY ? HF_DONE : status;
}

hf_status hf_shedding_expire(hf_queue *queue) {
    size_t left = HF_TURN_BUDGET;
    HF_CURSORS_EACH (cursor, queue) {
        hf_status status = cursor->overdue_changed ? expire_overdue(cursor, &left) : HF_DONE;
        if (status == HF_DONE && queue->rules.ttl_ms != HF_NEVER)
            status = expire_oldest(cursor, &left);
        if (status != HF_DONE) return status;
    }
    return HF_DONE;
}

/* Drops from the start of the cursor's first run, while `ready` is too much. */
static hf_status drop_head(hf_cursor *cursor, hf_amount *ready, size_t *left) {
    hf_queue *queue = cursor->queue;
    hf_range run = hf_ranges_next(&cursor->ready, 0);
    hf_range dropped = {run.first, run.first};
    uint64_t bytes = 0;
    hf_status status = HF_DONE;
    for (const hf_location *at = NULL;
         dropped.end < run.end && hf_shedding_exceeds(&queue->rules, *ready); --*left) {
        status = *left == 0 ? out_of_budget(queue) : HF_DONE;
        if (status == HF_DONE && queue->counts_bytes) {
            status = hf_cursor_read(cursor, dropped.end, &cursor->ready, &at, NULL);
        }
        if (status != HF_DONE) break;
        uint64_t count =
            at != NULL ? 1 : hf_min(run.end - dropped.end, ready->count - queue->rules.length_max);
        dropped.end += count;
        ready->count -= count;
        ready->bytes -= at != NULL ? at->body_size : 0;
        bytes += at != NULL ? at->body_size : 0;
    }
    hf_cursor_take(cursor, dropped, bytes);
    hf_fate_die(cursor, dropped, HF_DEATH_OVERFLOW);
    return status;
}

hf_status hf_shedding_trim(hf_queue *queue) {
    if (!queue->sheds || queue->rules.overflow != HF_OVERFLOW_DROP_HEAD) return HF_DONE;
    hf_amount ready = hf_queue_ready(queue);
    size_t left = HF_TURN_BUDGET;
    for (size_t i = queue->cursors.count; i-- > 0;) {
        hf_cursor *cursor = queue->cursors.items[i];
        while (cursor->ready.size > 0 && hf_shedding_exceeds(&queue->rules, ready)) {
            hf_status status = drop_head(cursor, &ready, &left);
            if (status != HF_DONE) return status;
        }
    }
    return HF_DONE;
}

/* What expired is the first to go when the disk is short, unless a replay window asks for it. */
static uint64_t kept_until(const hf_queue *queue, hf_shelf_tag tag) {
    uint64_t kept_ms =
        hf_fate_kept_ms(queue, hf_broker_disk_short(queue->broker) ? HF_SHELF_KEPT : tag.kind);
    return kept_ms == 0 ? 0 : tag.value + kept_ms;
}

void hf_shedding_release_kept(hf_queue *queue) {
    hf_broker *broker = queue->broker;
    bool releasing = false;
    HF_CURSORS_EACH (cursor, queue) {
        HF_SHELVES_EACH (shelf, &cursor->shelves) {
            if (!hf_shelf_keeps(shelf->tag.kind)) continue;
            uint64_t until_ms = kept_until(queue, shelf->tag);
            if (until_ms > broker->now_ms) {
                hf_alarm_set(queue, until_ms);
            } else if (hf_broker_await(broker, queue->shelving, &queue->keeper) == HF_DONE) {
                hf_shelving_stage(cursor, (hf_shelf_tag){.kind = HF_SHELF_GONE}, &shelf->offsets);
                releasing = true;
            }
        }
    }
    if (releasing) queue->shelving = hf_broker_barrier(broker);
}
