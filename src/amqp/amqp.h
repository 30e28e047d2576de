/* amqp.h: AMQP 0-9-1 as RabbitMQ speaks it, translated to the broker. No sockets: bytes come and
 * go through io/stream.h. Call from the loop thread only. */
#pragma once

#include "broker/broker.h"
#include "io/stream.h"

typedef struct {
    const char *product; /* The server property of that name. Borrowed. */
    /* Fills `data` with bytes that a client cannot guess, for generated names. */
    void (*random)(void *data, size_t size);
} amqp_options;

hf_protocol *amqp_create(const amqp_options *options);
/* Borrows `broker`, and gives it the codec for AMQP messages: call this before the broker's first
 * turn, even if no client is to be served. NULL lets go of the old one, which must still exist,
 * after `shut_down`; streams may go on closing. No stream may be accepted without a broker. */
void amqp_set_broker(hf_protocol *protocol, hf_broker *broker);
/* Every stream must have been closed, and the broker gets no more turns. Accepts NULL. */
void amqp_destroy(hf_protocol *protocol);
