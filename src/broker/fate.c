#include "broker/fate.h"

#include <math.h>

#include "broker/cursor.h"
#include "broker/lines.h"
#include "broker/shelving.h"
#include "broker/time.h"

#define EXPIRED_KEPT_MS ((uint64_t)24 * 60 * 60 * 1000)

/* Messages settled within this fraction of a window share a shelf, and go together. */
enum {
    SHELVES_PER_WINDOW = 16
};

uint64_t hf_fate_kept_ms(const hf_queue *queue, hf_shelf_kind kind) {
    return hf_max(queue->rules.replay_window_ms, kind == HF_SHELF_EXPIRED ? EXPIRED_KEPT_MS : 0);
}

hf_shelf_tag hf_fate_settled(const hf_queue *queue, hf_shelf_kind kind) {
    uint64_t kept_ms = hf_fate_kept_ms(queue, kind);
    if (kept_ms == 0 || hf_queue_is_stream(queue)) return (hf_shelf_tag){.kind = HF_SHELF_GONE};
    uint64_t grain_ms = kept_ms / SHELVES_PER_WINDOW + 1;
    uint64_t since_ms = (queue->broker->now_ms / grain_ms + 1) * grain_ms;
    return (hf_shelf_tag){kind, hf_min(since_ms, HF_TIME_MAX - 1), 0};
}

void hf_fate_retire(hf_cursor *cursor, hf_shelf_tag tag, const hf_ranges *offsets) {
    hf_cursor_forget(cursor, offsets);
    hf_shelving_stage(cursor, tag, offsets);
}

void hf_fate_die(hf_cursor *cursor, hf_range offsets, hf_death_reason reason) {
    static const hf_drop_reason drop_reasons[HF_DEATH_REASON_COUNT] = {
        [HF_DEATH_REJECTED] = HF_DROP_REJECTED,
        [HF_DEATH_EXPIRED] = HF_DROP_EXPIRED,
        [HF_DEATH_OVERFLOW] = HF_DROP_OVERFLOW,
    };
    if (hf_range_empty(offsets)) return;
    hf_queue *queue = cursor->queue;
    hf_ranges dead = hf_ranges_of(offsets);
    if (hf_fate_moves(queue, reason)) {
        hf_fate_retire(cursor, (hf_shelf_tag){HF_SHELF_DOOMED, reason, 0}, &dead);
        hf_ranges_add(&cursor->moving[reason], offsets);
        hf_queue_activate(queue);
        return;
    }
    hf_shelf_kind kind = reason == HF_DEATH_EXPIRED ? HF_SHELF_EXPIRED : HF_SHELF_KEPT;
    hf_fate_retire(cursor, hf_fate_settled(queue, kind), &dead);
    queue->broker->stats
        .dropped[hf_queue_is_stream(queue) ? HF_DROP_RETENTION : drop_reasons[reason]] += dead.size;
}

static uint64_t back_off_ms(const hf_rules *rules, uint64_t failure_count) {
    double grown =
        (double)rules->retry_min_ms * pow(rules->retry_multiplier, (double)(failure_count - 1));
    return grown < (double)rules->retry_max_ms ? (uint64_t)ceil(grown) : rules->retry_max_ms;
}

/* The one rule for retries. All of `offsets` have failed equally often. */
static void retry(hf_cursor *cursor, hf_range offsets, uint32_t failure_count) {
    const hf_queue *queue = cursor->queue;
    if (failure_count > queue->rules.delivery_limit) {
        hf_fate_die(cursor, offsets, HF_DEATH_DELIVERY_LIMIT);
        return;
    }
    hf_ranges failed = hf_ranges_of(offsets);
    hf_shelf_tag tag = {HF_SHELF_FAILED, hf_failure_value(failure_count, cursor->revival_count), 0};
    hf_shelves_put(&cursor->failures, tag, &failed);
    if (queue->rules.retry_min_ms == 0) {
        hf_cursor_give_back(cursor, offsets);
    } else {
        tag.kind = HF_SHELF_BACKING_OFF;
        tag.due_ms =
            hf_time_after(queue->broker->now_ms, back_off_ms(&queue->rules, failure_count));
        hf_ranges_add(&cursor->waiting, offsets);
        cursor->mortal_from = hf_min(cursor->mortal_from, offsets.first);
        cursor->overdue_changed = cursor->overdue.size > 0;
        hf_queue_activate(cursor->queue);
    }
    hf_shelving_stage(cursor, tag, &failed);
}

static void requeue(hf_cursor *cursor, hf_range offsets) {
    const hf_queue *queue = cursor->queue;
    if (cursor->lines != NULL && !hf_lines_hold(cursor->lines, offsets)) hf_lines_reset(cursor);
    bool counts = queue->rules.delivery_limit != HF_UNLIMITED || queue->rules.retry_min_ms > 0;
    /* Our own stop is no failure of the message's. */
    if (!counts || queue->broker->stopping) {
        hf_cursor_give_back(cursor, offsets);
        return;
    }
    for (hf_range alike = {offsets.first, offsets.first}; alike.first < offsets.end;
         alike.first = alike.end) {
        uint64_t earlier = hf_shelves_value(&cursor->failures, alike.end++);
        while (alike.end < offsets.end && hf_shelves_value(&cursor->failures, alike.end) == earlier)
            alike.end++;
        retry(cursor, alike, (uint32_t)hf_min(hf_failure_count(earlier), UINT32_MAX - 1) + 1);
    }
}

void hf_settle(hf_broker *broker, hf_held held, hf_outcome outcome) {
    hf_range offsets = {held.offset, held.offset + held.count};
    if (broker->offering) {
        hf_ranges_add(&broker->taken_unacknowledged, offsets);
        return;
    }
    hf_cursor *cursor = hf_cursor_find(broker, held.log_id);
    if (cursor == NULL || hf_queue_is_stream(cursor->queue)) return;
    hf_ranges_remove(&cursor->out, offsets);
    if (outcome == HF_ACCEPT) {
        hf_ranges accepted = hf_ranges_of(offsets);
        hf_fate_retire(cursor, hf_fate_settled(cursor->queue, HF_SHELF_KEPT), &accepted);
        broker->stats.accepted += held.count;
    } else if (outcome == HF_REJECT) {
        hf_fate_die(cursor, offsets, HF_DEATH_REJECTED);
    } else {
        requeue(cursor, offsets);
    }
}
