/* reply_to.h: direct reply-to. A requester consumes the pseudo-queue and gets an address, which
 * works as a key of the default exchange. Replies go straight to its connection, unstored. */
#pragma once

#include "amqp/names.h"

#define AMQP_REPLY_QUEUE "amq.rabbitmq.reply-to"
#define AMQP_REPLY_PREFIX AMQP_REPLY_QUEUE "."

static inline bool amqp_is_reply_queue(hf_span name) {
    return hf_span_is(name, AMQP_REPLY_QUEUE);
}
static inline bool amqp_is_reply_address(hf_span name) {
    return name.size == strlen(AMQP_REPLY_PREFIX) + AMQP_RANDOM_CHARACTERS &&
           hf_span_starts_with(name, AMQP_REPLY_PREFIX);
}

/* Makes it the requester of its channel, which has none. */
void amqp_reply_register(amqp_consumer *consumer);
void amqp_reply_unregister(amqp_consumer *consumer);
/* For a channel that has a requester. */
hf_span amqp_reply_address(const amqp_channel *channel);

bool amqp_reply_reachable(const amqp_channel *from, hf_span address);
/* Counts the reply as dropped when the requester is gone or does not read. */
void amqp_reply_send(const amqp_channel *from, hf_span address, const hf_message *message);
