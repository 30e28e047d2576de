/* cursor.h: a queue's cursors, and the moves of their messages between ready, out and waiting. */
#pragma once

#include "broker/state.h"

/* Finds it, or makes it. */
hf_cursor *hf_cursor_open(hf_queue *queue, uint8_t priority);
/* The same by a log's id; NULL when there is no such queue. */
hf_cursor *hf_cursor_adopt(hf_broker *broker, uint64_t log_id);
/* NULL when there is none, or its queue is being deleted. */
hf_cursor *hf_cursor_find(const hf_broker *broker, uint64_t log_id);
/* Works out from the applied state what is ready, waiting or moving. */
void hf_cursor_resume(hf_cursor *cursor);
/* Leaves its log open. */
void hf_cursor_free(hf_cursor *cursor);

static inline uint8_t hf_cursor_priority(const hf_cursor *cursor) {
    return (uint8_t)cursor->log->id;
}
/* The first run from `from` on that is all ready, or all waiting. */
hf_range hf_cursor_next_pending(const hf_cursor *cursor, uint64_t from);
static inline bool hf_cursor_is_pending(const hf_cursor *cursor, uint64_t offset) {
    return hf_ranges_has(&cursor->ready, offset) || hf_ranges_has(&cursor->waiting, offset);
}
static inline bool hf_cursor_is_unsettled(const hf_cursor *cursor, uint64_t offset) {
    return hf_cursor_is_pending(cursor, offset) || hf_ranges_has(&cursor->out, offset);
}

/* Makes messages ready that are in no other set. */
void hf_cursor_give_back(hf_cursor *cursor, hf_range offsets);
/* They are ready no more. `bytes` matters only where they are counted, and all must have been. */
void hf_cursor_take(hf_cursor *cursor, hf_range offsets, uint64_t bytes);
/* Call after taking from `ready` in any other way, or when the queue starts counting bytes. */
void hf_cursor_recount(hf_cursor *cursor);
/* Drops all that is known of messages that will not be delivered again. They must not be ready. */
void hf_cursor_forget(hf_cursor *cursor, const hf_ranges *offsets);

/* HF_DONE, HF_UNREADABLE, or HF_AGAIN when the queue will get a turn for it. See hf_store_read. */
static inline hf_status hf_cursor_read(hf_cursor *cursor, uint64_t offset,
                                       const hf_ranges *upcoming, const hf_location **location,
                                       hf_message *message) {
    hf_read_result result = hf_store_read(cursor->queue->broker->store, cursor->log, offset,
                                          upcoming, location, message);
    return result == HF_READ_DONE ? HF_DONE : result == HF_READ_PENDING ? HF_AGAIN : HF_UNREADABLE;
}
/* Goes on with the search, and gives what hf_cursor_read does. */
hf_status hf_cursor_search(hf_cursor *cursor, hf_time_search *search);

typedef struct {
    uint64_t ready, out, waiting, moving, stuck;
} hf_census;

hf_census hf_queue_census(const hf_queue *queue);
hf_amount hf_queue_ready(const hf_queue *queue);
