/* confirms.h: publisher confirms: one cumulative basic.ack for all that has been committed. */
#pragma once

#include "broker/broker.h"

typedef struct {
    hf_ticket ticket;
    uint64_t last_sequence;
} amqp_confirm_group;

/* Lives in a channel. Starts zeroed. */
typedef struct {
    bool selected;
    uint64_t published_sequence, confirmed_sequence;
    HF_VEC(amqp_confirm_group) groups; /* One for each journal entry in flight, so a few. */
    hf_waiter waiter;
} amqp_confirms;

/* Confirms the next publish once `ticket` is committed. Tickets must not go down. */
void amqp_confirms_add(amqp_confirms *confirms, hf_ticket ticket);
/* Sends what is due now, so that it goes before an answer that waited for the same commit. */
void amqp_confirms_flush(amqp_confirms *confirms);
void amqp_confirms_free(amqp_confirms *confirms);
