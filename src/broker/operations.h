/* operations.h: what an operator does to messages: replay, and the care of delayed ones. As in
 * broker.h, after HF_AGAIN find the queue or exchange anew and call again. */
#pragma once

#include "broker/broker.h"

typedef enum {
    HF_REWIND,          /* Brings back the kept messages stored at or after the time. */
    HF_SKIP,            /* Settles the ready and retrying messages stored before it. */
    HF_RESTORE_EXPIRED, /* As HF_REWIND, but only those that expired and were not dead-lettered. */
} hf_replay_kind;

/* Zeroed but for the first two fields, and the same one for each call. */
typedef struct {
    hf_replay_kind kind;
    uint64_t time_ms; /* Since the epoch. */

    uint64_t queue_id;
    hf_ticket barrier;
    size_t priority;
    bool searching;
    hf_time_search search;
    uint64_t boundaries[UINT8_MAX + 1];
} hf_replay;

/* HF_DONE, HF_AGAIN or HF_UNREADABLE. All of it happens, or none. What comes back regains its place
 * and does not expire again. Not for streams, whose consumers choose where to start. */
hf_status hf_queue_replay(hf_queue *queue, hf_replay *replay, hf_waiter *waiter, hf_removal *moved);

typedef struct {
    uint64_t id;     /* Ascends in the order of publishing. */
    uint64_t due_ms; /* Since the epoch. */
    hf_view view;    /* Borrowed until the next call to the broker. */
    size_t body_size;
} hf_delayed;

/* These three are for a delayed exchange. */
uint64_t hf_delayed_count(const hf_exchange *exchange);
/* The first pending message whose id is at least `from`: HF_DONE, HF_EMPTY, HF_AGAIN or
 * HF_UNREADABLE. */
hf_status hf_delayed_next(hf_exchange *exchange, uint64_t from, hf_waiter *waiter,
                          hf_delayed *delayed);
/* HF_DONE (answer once `*ticket` is committed), or HF_NOT_FOUND when it is not pending. */
hf_status hf_delayed_cancel(hf_exchange *exchange, uint64_t id, hf_ticket *ticket);
