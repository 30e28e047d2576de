#include "broker/consumers.h"

#include "broker/bound.h"
#include "broker/cursor.h"
#include "broker/time.h"

/* Puts it last among the awake ones of its priority. */
static void line_up(hf_queue *queue, hf_consumer *consumer) {
    hf_list_remove(&consumer->link);
    hf_link *before = queue->awake.last;
    if (before != NULL && hf_consumer_of(queue->awake.first)->priority < consumer->priority)
        before = NULL;
    while (before != NULL && hf_consumer_of(before)->priority < consumer->priority)
        before = before->previous;
    hf_list_insert(&queue->awake, before, &consumer->link);
}

void hf_consumers_elect(hf_queue *queue) {
    queue->handing_over = false;
    if (!queue->rules.single_active) {
        hf_queue_activate(queue);
        queue->single = NULL;
        HF_LIST_EACH (link, &queue->standby) line_up(queue, hf_consumer_of(link));
        return;
    }
    hf_list_move(&queue->awake, &queue->standby);
    hf_list_move(&queue->asleep, &queue->standby);
    hf_consumer *best = NULL;
    HF_LIST_EACH (link, &queue->consumers) {
        hf_consumer *next = HF_CONTAINER(link, hf_consumer, attached);
        if (best == NULL || next->priority > best->priority) best = next;
    }
    /* Two must not work at once, so the one that is outranked finishes what it has. */
    queue->handing_over =
        queue->single != NULL && best != queue->single && hf_queue_census(queue).out > 0;
    if (queue->handing_over) return;
    queue->single = best;
    if (best != NULL) line_up(queue, best);
    hf_queue_activate(queue);
}

static hf_time_search stream_start(const hf_consumer *consumer, const hf_queue *queue) {
    const hf_broker *broker = queue->broker;
    uint64_t end = hf_queue_base_cursor(queue)->log->end;
    switch (consumer->start_kind) {
    case HF_FROM_FIRST:
        return (hf_time_search){0};
    case HF_FROM_LAST:
        return (hf_time_search){.low = queue->last_commit_first};
    case HF_FROM_OFFSET:
        return (hf_time_search){.low = consumer->start};
    case HF_FROM_TIME:
        return (hf_time_search){hf_time_from_epoch(broker, consumer->start), 0, end};
    case HF_FROM_AGE:
        return (hf_time_search){broker->now_ms - hf_min(consumer->start, broker->now_ms), 0, end};
    default:
        return (hf_time_search){.low = end};
    }
}

static void set_consuming(hf_queue *queue, bool consuming) {
    HF_CURSORS_EACH (cursor, queue) hf_bound_set_consuming(cursor, consuming);
}

hf_status hf_consumer_attach(hf_consumer *consumer, hf_queue *queue) {
    if (queue->has_exclusive_consumer || (consumer->exclusive && queue->consumer_count > 0)) {
        return HF_IN_USE;
    }
    queue->has_exclusive_consumer = consumer->exclusive;
    queue->consumer_count++;
    consumer->queue = queue;
    if (hf_queue_is_stream(queue)) consumer->position = stream_start(consumer, queue);
    hf_list_push(&queue->consumers, &consumer->attached);
    hf_list_push(&queue->standby, &consumer->link);
    if (queue->single == NULL || consumer->priority > queue->single->priority)
        hf_consumers_elect(queue);
    set_consuming(queue, true);
    return HF_DONE;
}

void hf_consumer_leave(hf_consumer *consumer) {
    hf_queue *queue = consumer->queue;
    hf_list_remove(&consumer->link);
    hf_list_remove(&consumer->attached);
    consumer->queue = NULL;
    queue->has_exclusive_consumer = false;
    bool was_single = queue->single == consumer;
    if (was_single) queue->single = NULL;
    if (was_single || queue->handing_over) hf_consumers_elect(queue);
    if (--queue->consumer_count > 0) return;
    set_consuming(queue, false);
    hf_queue_touch(queue);
}

void hf_consumer_wake(hf_consumer *consumer) {
    hf_queue *queue = consumer->queue;
    if (queue == NULL || consumer->link.list != &queue->asleep) return;
    line_up(queue, consumer);
    hf_queue_activate(queue);
}

bool hf_consumer_offer(hf_consumer *consumer, const hf_delivery *delivery) {
    if (consumer->offer(consumer, delivery)) {
        if (consumer->link.next != NULL) line_up(consumer->queue, consumer);
        return true;
    }
    hf_list_remove(&consumer->link);
    hf_list_push(&consumer->queue->asleep, &consumer->link);
    return false;
}

bool hf_consumers_offer(hf_queue *queue, const hf_delivery *delivery) {
    while (queue->awake.first != NULL) {
        if (hf_consumer_offer(hf_consumer_of(queue->awake.first), delivery)) return true;
    }
    return false;
}

void hf_consumer_end(hf_consumer *consumer, hf_status why) {
    HF_ASSERT(consumer->queue != NULL);
    hf_broker *broker = consumer->queue->broker;
    hf_consumer_leave(consumer);
    consumer->end = why;
    hf_list_push(&broker->ended, &consumer->link);
}

void hf_consumers_end(hf_queue *queue, hf_status why) {
    /* The last first, so that there is no election for each. */
    while (queue->consumers.last != NULL) {
        hf_consumer_end(HF_CONTAINER(queue->consumers.last, hf_consumer, attached), why);
    }
}

void hf_consumers_tell(hf_broker *broker) {
    for (hf_link *link; (link = hf_list_pop(&broker->ended)) != NULL;) {
        hf_consumer_of(link)->ended(hf_consumer_of(link), hf_consumer_of(link)->end);
    }
}
