/* ledger.h: a channel's unacknowledged deliveries, by tag. Starts zeroed.
 *
 * A run has one bit for each of up to 64 deliveries that went to one consumer, their tags and
 * offsets rising evenly within one tick. Acknowledging clears bits and never splits or moves a
 * run, so it costs a binary search in any order. Spent runs are swept out when the array is full.
 */
#pragma once

#include "broker/broker.h"

typedef struct amqp_consumer amqp_consumer;

typedef struct {
    uint64_t first_tag, log_id, first_offset;
    uint64_t stride;         /* Between offsets: consumers that take turns get every so many. */
    amqp_consumer *consumer; /* NULL for basic.get. */
    uint64_t unacked;
    uint64_t staged;        /* Acknowledged in a transaction that is still open. */
    uint64_t held_since_ms; /* The first tick after its deliveries; HF_NEVER until then. */
    uint64_t timeout_ms;
} amqp_run;

typedef struct {
    HF_VEC(amqp_run) runs;
    size_t oldest;                /* No run before this one has anything unacked. */
    uint64_t count;               /* Deliveries, unacked or staged. */
    HF_VEC(uint64_t) staged_runs; /* Their first tags. */
    uint64_t shortest_timeout_ms; /* No delivery has a shorter one. */
} amqp_ledger;

/* Is told of deliveries, oldest first within a call. It must not touch the ledger. */
typedef struct amqp_ledger_visitor amqp_ledger_visitor;
struct amqp_ledger_visitor {
    void (*visit)(amqp_ledger_visitor *visitor, amqp_consumer *consumer, hf_held held);
};

/* As basic.ack has it: one tag, or all up to it; with `multiple`, tag 0 is all there are. */
typedef struct {
    uint64_t tag;
    bool multiple;
} amqp_tags;

#define AMQP_ALL_TAGS ((amqp_tags){0, true})

/* Tags must rise. */
void amqp_ledger_add(amqp_ledger *ledger, uint64_t tag, amqp_consumer *consumer,
                     uint64_t timeout_ms, const hf_delivery *delivery);
/* Dates the deliveries since the last call, so that none has to read a clock. */
void amqp_ledger_stamp(amqp_ledger *ledger, uint64_t now_ms);
static inline void amqp_ledger_expect_timeout(amqp_ledger *ledger, uint64_t timeout_ms) {
    ledger->shortest_timeout_ms = hf_min(ledger->shortest_timeout_ms, timeout_ms);
}

/* Both give false, and do nothing, when the tag is not an unacked one. */
bool amqp_ledger_take(amqp_ledger *ledger, amqp_tags tags, amqp_ledger_visitor *visitor);
bool amqp_ledger_stage(amqp_ledger *ledger, amqp_tags tags, amqp_ledger_visitor *visitor);

/* Removes what is staged, or makes it unacked again. */
void amqp_ledger_commit(amqp_ledger *ledger, amqp_ledger_visitor *visitor);
void amqp_ledger_rollback(amqp_ledger *ledger);

/* Releases the memory of an empty ledger; does nothing to another. */
void amqp_ledger_trim(amqp_ledger *ledger);
