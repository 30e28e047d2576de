#include "broker/dispatch.h"

#include "broker/bound.h"
#include "broker/consumers.h"
#include "broker/cursor.h"
#include "broker/fate.h"
#include "broker/lines.h"
#include "broker/shedding.h"
#include "broker/shelving.h"
#include "broker/waiting.h"

enum {
    URGENT_PER_NORMAL = 2
};

/* Ready messages that are next in line. */
typedef struct {
    hf_cursor *cursor;
    hf_range offsets;
} choice;

/* A quorum queue's two priorities take turns, so that the lower one does not starve. */
static bool takes_turns(const hf_queue *queue) {
    return queue->cursors.count == 2 && queue->rules.subject == HF_ON_QUORUM &&
           queue->rules.priority_max == 0 && queue->key_tag == 0 &&
           queue->cursors.items[0]->ready.size > 0 && queue->cursors.items[1]->ready.size > 0;
}

/* HF_DONE, HF_EMPTY, HF_AGAIN or HF_UNREADABLE. */
static hf_status choose(hf_queue *queue, choice *next) {
    bool in_turns = takes_turns(queue);
    size_t first = in_turns && queue->urgent_streak >= URGENT_PER_NORMAL;
    for (size_t i = first; i < queue->cursors.count; i++) {
        hf_cursor *cursor = queue->cursors.items[i];
        hf_range run = hf_ranges_next(&cursor->ready, 0);
        hf_status status = hf_range_empty(run)   ? HF_EMPTY
                           : queue->key_tag != 0 ? hf_lines_next(cursor, &run)
                                                 : HF_DONE;
        bool holds_back = queue->rules.single_active && cursor->waiting.size > 0;
        if (status == HF_EMPTY && !holds_back) continue;
        if (status != HF_DONE) return status;
        if (holds_back) run.end = hf_min(run.end, hf_ranges_next(&cursor->waiting, 0).first);
        if (in_turns) run.end = hf_min(run.end, run.first + 1);
        *next = (choice){cursor, run};
        return hf_range_empty(run) ? HF_EMPTY : HF_DONE;
    }
    return HF_EMPTY;
}

/* HF_DONE, HF_EMPTY when it has expired, HF_UNREADABLE or HF_AGAIN. */
static hf_status prepare(hf_cursor *cursor, uint64_t offset, bool graced, hf_delivery *delivery) {
    if (!hf_bound_allows(cursor, offset)) {
        hf_bound_extend(cursor, offset);
        hf_broker_barrier(cursor->queue->broker);
        return HF_AGAIN;
    }
    const hf_location *at = NULL;
    hf_status status = hf_cursor_read(cursor, offset, &cursor->ready, &at, &delivery->message);
    if (status != HF_DONE) return status;
    delivery->redelivered = hf_ranges_has(&cursor->repeats, offset);
    if ((!graced || delivery->redelivered) &&
        hf_shedding_has_expired(cursor, offset, at, &delivery->message))
        return HF_EMPTY;
    delivery->log_id = cursor->log->id;
    delivery->offset = offset;
    delivery->failure_count =
        delivery->redelivered ? hf_failure_count(hf_shelves_value(&cursor->failures, offset)) : 0;
    return HF_DONE;
}

static void expire(hf_cursor *cursor, uint64_t offset, const hf_message *message) {
    hf_cursor_take(cursor, hf_range_at(offset), message->body.size);
    hf_fate_die(cursor, hf_range_at(offset), HF_DEATH_EXPIRED);
}

static void note_delivered(hf_cursor *cursor, hf_range offsets, uint64_t bytes) {
    if (hf_range_empty(offsets)) return;
    hf_queue *queue = cursor->queue;
    hf_cursor_take(cursor, offsets, bytes);
    hf_ranges_add(&cursor->out, offsets);
    hf_bound_note_delivered(cursor, offsets.end);
    queue->broker->stats.delivered += offsets.end - offsets.first;
    queue->urgent_streak =
        hf_cursor_priority(cursor) == 0 ? 0 : hf_min(queue->urgent_streak + 1, URGENT_PER_NORMAL);
}

/* The sets change once for the whole run, so what is settled meanwhile has to wait for that. */
static hf_status offer_run(choice next, size_t *left) {
    hf_cursor *cursor = next.cursor;
    hf_broker *broker = cursor->queue->broker;
    hf_range sent = {next.offsets.first, next.offsets.first};
    uint64_t bytes = 0;
    hf_delivery delivery;
    hf_status status = HF_DONE;
    broker->offering = true;
    for (; sent.end<next.offsets.end && * left> 0; sent.end++) {
        --*left;
        status = prepare(cursor, sent.end, sent.end >= cursor->graced_from, &delivery);
        if (status != HF_DONE || !hf_consumers_offer(cursor->queue, &delivery)) break;
        bytes += delivery.message.body.size;
    }
    broker->offering = false;
    note_delivered(cursor, sent, bytes);
    HF_RANGES_EACH (run, &broker->taken_unacknowledged) {
        hf_settle(broker, (hf_held){cursor->log->id, run.first, run.end - run.first}, HF_ACCEPT);
    }
    hf_ranges_clear(&broker->taken_unacknowledged);
    if (status != HF_EMPTY) return status;
    expire(cursor, sent.end, &delivery.message);
    return HF_DONE;
}

hf_status hf_dispatch(hf_queue *queue) {
    if (queue->handing_over) hf_consumers_elect(queue);
    hf_status status = HF_DONE;
    for (size_t left = HF_TURN_BUDGET; status == HF_DONE && queue->awake.first != NULL;) {
        if (left == 0) {
            hf_queue_activate(queue);
            return HF_AGAIN;
        }
        choice next;
        status = choose(queue, &next);
        if (status == HF_DONE) status = offer_run(next, &left);
    }
    return status == HF_EMPTY ? HF_DONE : status;
}

/* HF_EMPTY with `*again` set when it has found one that expired. */
static hf_status take_next(hf_queue *queue, hf_delivery *delivery, bool *again) {
    choice next;
    hf_status status = choose(queue, &next);
    if (status != HF_DONE) return status;
    uint64_t offset = next.offsets.first;
    status = prepare(next.cursor, offset, false, delivery);
    if (status == HF_DONE)
        note_delivered(next.cursor, hf_range_at(offset), delivery->message.body.size);
    if (status == HF_EMPTY) expire(next.cursor, offset, &delivery->message);
    *again = status == HF_EMPTY;
    return status;
}

hf_status hf_queue_get(hf_queue *queue, hf_waiter *waiter, hf_delivery *delivery) {
    hf_broker *broker = queue->broker;
    if (hf_queue_going(queue)) return HF_EMPTY;
    if (queue->unreadable_until_ms > broker->now_ms) return HF_UNREADABLE;
    hf_queue_touch(queue);
    bool expired = false;
    hf_status status = hf_broker_may_deliver(broker) ? hf_shedding_count_bytes(queue) : HF_AGAIN;
    if (!hf_broker_may_deliver(broker)) hf_queue_activate(queue);
    if (status == HF_DONE) status = take_next(queue, delivery, &expired);
    if (expired) hf_queue_unsettle(queue);
    if (status != HF_AGAIN && !expired) return status;
    hf_waiter_arm(&queue->waiters, waiter);
    return HF_AGAIN;
}
