/* replay.c: rewinding, skipping, and bringing back what expired. */
#include "broker/cursor.h"
#include "broker/fate.h"
#include "broker/lines.h"
#include "broker/operations.h"
#include "broker/shelving.h"
#include "broker/time.h"
#include "broker/waiting.h"

/* Finds, in each log, the first offset that was stored at or after the time. */
static hf_status find_boundaries(hf_queue *queue, hf_replay *replay) {
    for (size_t i = queue->cursors.count; i-- > 0;) {
        hf_cursor *cursor = queue->cursors.items[i];
        uint8_t priority = hf_cursor_priority(cursor);
        if (priority < replay->priority) continue;
        if (!replay->searching || priority != replay->priority) {
            uint64_t time_ms = hf_time_from_epoch(queue->broker, replay->time_ms);
            replay->search =
                (hf_time_search){replay->time_ms == 0 ? 0 : time_ms, 0, cursor->log->end};
        }
        replay->priority = priority;
        replay->searching = true;
        hf_status status = hf_cursor_search(cursor, &replay->search);
        if (status != HF_DONE) return status;
        replay->boundaries[replay->priority++] = replay->search.low;
        replay->searching = false;
    }
    return HF_DONE;
}

static void skip(hf_cursor *cursor, uint64_t boundary, hf_ranges *skipped) {
    hf_range before = {0, boundary};
    hf_ranges_add_within(skipped, &cursor->ready, before);
    hf_ranges_add_within(skipped, &cursor->waiting, before);
    hf_ranges_remove(&cursor->ready, before);
    hf_cursor_recount(cursor);
    hf_lines_reset(cursor);
    hf_fate_retire(cursor, hf_fate_settled(cursor->queue, HF_SHELF_KEPT), skipped);
    cursor->queue->broker->stats.dropped[HF_DROP_SKIPPED] += skipped->size;
}

static void revive(hf_cursor *cursor, hf_replay_kind kind, uint64_t boundary, hf_ranges *revived) {
    HF_SHELVES_EACH (shelf, &cursor->shelves) {
        if (shelf->tag.kind == HF_SHELF_EXPIRED ||
            (shelf->tag.kind == HF_SHELF_KEPT && kind == HF_REWIND)) {
            hf_ranges_add_within(revived, &shelf->offsets, (hf_range){boundary, cursor->log->end});
        }
    }
    hf_shelving_stage(cursor, (hf_shelf_tag){HF_SHELF_REVIVED, cursor->revival_count + 1, 0},
                      revived);
}

hf_status hf_queue_replay(hf_queue *queue, hf_replay *replay, hf_waiter *waiter,
                          hf_removal *moved) {
    hf_broker *broker = queue->broker;
    if (replay->queue_id != queue->id) {
        *replay = (hf_replay){replay->kind, replay->time_ms, queue->id,
                              .barrier = hf_broker_barrier(broker)};
    }
    hf_status status = hf_broker_await(broker, hf_max(replay->barrier, queue->shelving), waiter);
    if (status != HF_DONE) return status;
    status = queue->unreadable_until_ms > broker->now_ms ? HF_UNREADABLE
                                                         : find_boundaries(queue, replay);
    if (status == HF_AGAIN) hf_waiter_arm(&queue->waiters, waiter);
    if (status != HF_DONE) return status;

    moved->count = 0;
    HF_CURSORS_EACH (cursor, queue) {
        hf_ranges chosen = {0};
        uint64_t boundary = replay->boundaries[hf_cursor_priority(cursor)];
        if (replay->kind == HF_SKIP) {
            skip(cursor, boundary, &chosen);
        } else {
            revive(cursor, replay->kind, boundary, &chosen);
        }
        moved->count += chosen.size;
        hf_ranges_clear(&chosen);
    }
    hf_queue_activate(queue);
    moved->ticket = queue->shelving = hf_broker_barrier(broker);
    return HF_DONE;
}
