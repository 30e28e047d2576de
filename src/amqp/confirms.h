/* confirms.h: publisher confirms: in order, and cumulative: one basic.ack for all that has been
 * committed, or one basic.nack for a row of refusals. */
#pragma once

#include "broker/broker.h"

typedef struct {
    hf_ticket ticket;
    uint64_t last_sequence;
    bool refused;
} amqp_confirm_group;

/* Lives in a channel. Starts zeroed. */
typedef struct {
    bool selected;
    uint64_t published_sequence, confirmed_sequence;
    HF_VEC(amqp_confirm_group) groups; /* For each journal entry in flight and outcome. */
    hf_waiter waiter;
} amqp_confirms;

/* Answers the next publish once `ticket` is committed. Tickets must not go down. */
void amqp_confirms_add(amqp_confirms *confirms, hf_ticket ticket, bool refused);
/* Sends what is due now, so that it goes before an answer that waited for the same commit. */
void amqp_confirms_flush(amqp_confirms *confirms);
void amqp_confirms_free(amqp_confirms *confirms);
