#include "broker/stream.h"

#include "broker/consumers.h"
#include "broker/cursor.h"

enum {
    SHARE_MIN = 64
};

static hf_status serve(hf_cursor *cursor, hf_consumer *consumer, size_t share) {
    hf_time_search *position = &consumer->position;
    hf_status status = hf_cursor_search(cursor, position);
    for (const hf_location *at = NULL; status == HF_DONE; share--) {
        hf_range run = hf_ranges_next(&cursor->ready, position->low);
        if (hf_range_empty(run)) break;
        if (share == 0) {
            hf_queue_activate(cursor->queue);
            break;
        }
        hf_delivery delivery = {.log_id = cursor->log->id, .offset = run.first};
        status = hf_cursor_read(cursor, run.first, &cursor->ready, &at, &delivery.message);
        if (status != HF_DONE || !hf_consumer_offer(consumer, &delivery)) break;
        position->low = run.first + 1;
        cursor->queue->broker->stats.delivered++;
    }
    return status;
}

void hf_stream_serve(hf_queue *queue) {
    /* Serving reorders the awake ones, so this goes by the list that stays. */
    size_t share = hf_max(HF_TURN_BUDGET / hf_max(queue->consumer_count, 1), SHARE_MIN);
    hf_consumer *reading = NULL;
    HF_LIST_EACH (link, &queue->consumers) {
        hf_consumer *consumer = HF_CONTAINER(link, hf_consumer, attached);
        if (consumer->link.list != &queue->awake) continue;
        hf_status status = serve(hf_queue_base_cursor(queue), consumer, share);
        if (status == HF_UNREADABLE) hf_consumer_end(consumer, status);
        if (status == HF_AGAIN && reading == NULL) reading = consumer;
    }
    /* A log has one read from the disk at a time, which goes to whoever asks first. */
    if (reading == NULL) return;
    hf_list_remove(&reading->attached);
    hf_list_push(&queue->consumers, &reading->attached);
}
