#include "broker/dispatch.h"

#include "broker/cursor.h"
#include "broker/waiting.h"

/* For each queue and turn, so that one deep queue does not hold up the loop. */
enum {
    DELIVERIES_MAX = 8192
};

static hf_consumer *consumer_of(const hf_link *link) {
    return HF_CONTAINER(link, hf_consumer, link);
}

/* Puts it last among those of its priority. */
static void line_up(hf_queue *queue, hf_consumer *consumer) {
    hf_list_remove(&consumer->link);
    hf_link *before = queue->awake.last;
    if (before != NULL && consumer_of(queue->awake.first)->priority < consumer->priority)
        before = NULL;
    while (before != NULL && consumer_of(before)->priority < consumer->priority)
        before = before->previous;
    hf_list_insert(&queue->awake, before, &consumer->link);
}

hf_status hf_consumer_attach(hf_consumer *consumer, hf_queue *queue) {
    if (queue->has_exclusive_consumer || (consumer->exclusive && queue->consumer_count > 0)) {
        return HF_IN_USE;
    }
    queue->has_exclusive_consumer = consumer->exclusive;
    queue->consumer_count++;
    consumer->queue = queue;
    line_up(queue, consumer);
    hf_cursor_set_consuming(queue, true);
    hf_queue_activate(queue);
    return HF_DONE;
}

static void leave(hf_queue *queue, hf_consumer *consumer) {
    hf_list_remove(&consumer->link);
    consumer->queue = NULL;
    queue->has_exclusive_consumer = false;
    if (--queue->consumer_count == 0) hf_cursor_set_consuming(queue, false);
}

hf_ticket hf_consumer_detach(hf_consumer *consumer) {
    hf_queue *queue = consumer->queue;
    hf_list_remove(&consumer->link);
    if (queue == NULL) return 0;
    leave(queue, consumer);
    hf_removal removal = {0};
    if (queue->spec.auto_delete && !queue->broker->stopping)
        hf_queue_delete(queue, true, false, &removal);
    return removal.ticket;
}

void hf_consumer_wake(hf_consumer *consumer) {
    hf_queue *queue = consumer->queue;
    if (queue == NULL || consumer->link.list != &queue->asleep) return;
    line_up(queue, consumer);
    if (queue->cursor.ready.size > 0) hf_queue_activate(queue);
}

static void end_consumers(hf_queue *queue, hf_list *consumers, hf_status why) {
    HF_LIST_EACH (link, consumers) {
        leave(queue, consumer_of(link));
        consumer_of(link)->end = why;
        hf_list_push(&queue->broker->ended, link);
    }
}

void hf_dispatch_end(hf_queue *queue, hf_status why) {
    end_consumers(queue, &queue->awake, why);
    end_consumers(queue, &queue->asleep, why);
    hf_waiters_release(queue->broker, &queue->getters);
    hf_list_remove(&queue->active);
}

void hf_consumers_tell(hf_broker *broker) {
    for (hf_link *link; (link = hf_list_pop(&broker->ended)) != NULL;) {
        consumer_of(link)->ended(consumer_of(link), consumer_of(link)->end);
    }
}

/* HF_DONE, HF_UNREADABLE, or HF_AGAIN when the queue will be activated for it. */
static hf_status prepare(hf_queue *queue, uint64_t offset, hf_delivery *delivery) {
    hf_cursor *cursor = &queue->cursor;
    if (!hf_cursor_may_deliver(queue, offset)) return HF_AGAIN;
    delivery->queue_id = queue->id;
    delivery->offset = offset;
    delivery->redelivered = offset < cursor->delivered_end;
    hf_read_result result = hf_store_read(queue->broker->store, cursor->log, offset, &cursor->ready,
                                          &delivery->message);
    return result == HF_READ_DONE ? HF_DONE : result == HF_READ_PENDING ? HF_AGAIN : HF_UNREADABLE;
}

static bool hand_out(hf_queue *queue, const hf_delivery *delivery) {
    HF_LIST_EACH (link, &queue->awake) {
        hf_consumer *consumer = consumer_of(link);
        if (consumer->offer(consumer, delivery)) {
            if (link->next != NULL) line_up(queue, consumer);
            return true;
        }
        hf_list_remove(link);
        hf_list_push(&queue->asleep, link);
    }
    return false;
}

static void serve(hf_queue *queue) {
    hf_waiters_release(queue->broker, &queue->getters);
    hf_status status = HF_DONE;
    for (size_t left = DELIVERIES_MAX; status == HF_DONE && queue->awake.first != NULL;) {
        hf_range run = hf_ranges_next(&queue->cursor.ready, 0);
        if (run.first == run.end) return;
        if (left == 0) {
            hf_queue_activate(queue);
            return;
        }
        hf_range sent = {run.first, run.first};
        for (hf_delivery delivery; sent.end < run.end && left > 0; sent.end++, left--) {
            status = prepare(queue, sent.end, &delivery);
            if (status != HF_DONE || !hand_out(queue, &delivery)) break;
        }
        hf_cursor_delivered(queue, sent);
    }
    if (status == HF_UNREADABLE) hf_dispatch_end(queue, status);
}

void hf_dispatch(hf_broker *broker) {
    const hf_link *last = broker->active.last;
    for (bool more = last != NULL; more;) {
        hf_link *link = hf_list_pop(&broker->active);
        more = link != last;
        hf_queue *queue = HF_CONTAINER(link, hf_queue, active);
        if (queue->deletion == 0 && !broker->stopping) serve(queue);
    }
}

hf_status hf_queue_get(hf_queue *queue, hf_waiter *waiter, hf_delivery *delivery) {
    hf_range run = hf_ranges_next(&queue->cursor.ready, 0);
    if (run.first == run.end || queue->deletion != 0) return HF_EMPTY;
    hf_status status = queue->broker->stopping ? HF_AGAIN : prepare(queue, run.first, delivery);
    if (status == HF_AGAIN) hf_waiter_arm(&queue->getters, waiter);
    if (status == HF_DONE) hf_cursor_delivered(queue, (hf_range){run.first, run.first + 1});
    return status;
}
