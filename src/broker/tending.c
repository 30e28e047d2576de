#include "broker/tending.h"

#include <inttypes.h>

#include "base/log.h"
#include "broker/alarms.h"
#include "broker/consumers.h"
#include "broker/cursor.h"
#include "broker/dispatch.h"
#include "broker/mover.h"
#include "broker/queue.h"
#include "broker/shedding.h"
#include "broker/stream.h"
#include "broker/time.h"
#include "broker/waiting.h"

enum {
    UNREADABLE_PAUSE_MS = 1000
};

/* New messages keep their claim on a consumer while only our own record holds them up. */
static bool waits_for_bound(const hf_queue *queue) {
    bool stalled = false;
    HF_CURSORS_EACH (cursor, queue) stalled |= cursor->bound_stalled;
    return stalled && queue->awake.first != NULL;
}

static hf_status deliver_and_shed(hf_queue *queue) {
    hf_status status = hf_shedding_count_bytes(queue);
    if (status != HF_DONE) return status;
    if (!hf_queue_is_stream(queue) && hf_dispatch(queue) == HF_UNREADABLE) {
        hf_consumers_end(queue, HF_UNREADABLE);
    }
    bool waiting = waits_for_bound(queue);
    HF_CURSORS_EACH (cursor, queue) {
        if (!waiting) cursor->graced_from = cursor->log->end;
    }
    status = hf_shedding_expire(queue);
    if (status == HF_DONE && !waiting) status = hf_shedding_trim(queue);
    return status;
}

static void expire_if_unused(hf_queue *queue) {
    uint64_t due_ms = hf_time_after(queue->used_ms, queue->rules.expires_ms);
    if (due_ms == HF_NEVER || queue->consumer_count > 0) return;
    hf_census census = hf_queue_census(queue);
    if (due_ms > queue->broker->now_ms) {
        hf_alarm_set(queue, due_ms);
    } else if (census.moving + census.stuck == 0) {
        uint64_t count = census.ready + census.waiting + census.out;
        if (count > 0) {
            hf_log(HF_LOG_WARNING, "queue '%.*s' has expired with %" PRIu64 " messages in it",
                   HF_SPAN_ARG(queue->spec.name), count);
        }
        hf_queue_dismiss(queue);
    }
}

static void tend(hf_queue *queue) {
    hf_broker *broker = queue->broker;
    hf_status status =
        queue->unreadable_until_ms > broker->now_ms ? HF_UNREADABLE : deliver_and_shed(queue);
    if (status == HF_UNREADABLE) {
        if (queue->unreadable_until_ms <= broker->now_ms)
            queue->unreadable_until_ms = broker->now_ms + UNREADABLE_PAUSE_MS;
        hf_alarm_set(queue, queue->unreadable_until_ms);
        hf_consumers_end(queue, status);
    }
    if (hf_queue_is_stream(queue)) hf_stream_serve(queue);
    hf_mover_turn(queue);
    hf_shedding_release_kept(queue);
    if (queue->leaving) {
        hf_queue_dismiss(queue);
    } else if (status == HF_DONE) {
        expire_if_unused(queue);
    }
    queue->untended = queue->sheds && waits_for_bound(queue);
    hf_waiters_release(broker, &queue->waiters);
}

void hf_queues_tend(hf_broker *broker) {
    if (!hf_broker_may_deliver(broker)) return;
    const hf_link *last = broker->active.last;
    for (bool more = last != NULL; more;) {
        hf_link *link = hf_list_pop(&broker->active);
        more = link != last;
        hf_queue *queue = HF_CONTAINER(link, hf_queue, active);
        if (queue->deletion == 0) tend(queue);
    }
}
