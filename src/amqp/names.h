/* names.h: names of queues and exchanges: reading, generating and looking them up. A function that
 * gives false or NULL here has failed or parked the channel, unless it says otherwise. */
#pragma once

#include "amqp/channel.h"

typedef struct {
    uint8_t size;
    uint8_t bytes[AMQP_NAME_MAX];
} amqp_name;

static inline hf_span amqp_name_span(const amqp_name *name) {
    return (hf_span){name->bytes, name->size};
}

enum {
    AMQP_RANDOM_CHARACTERS = 22
};

/* The prefix, then characters that cannot be guessed. */
amqp_name amqp_generate_name(const amqp_server *server, const char *prefix);

/* Both leave out CR and LF, as RabbitMQ does. */
amqp_name amqp_name_of(hf_span text);
amqp_name amqp_read_name(hf_reader *fields);
/* An empty name stands for the queue that the channel declared last. */
bool amqp_read_queue_name(amqp_channel *channel, hf_reader *fields, amqp_name *name);

/* Refuses names that start with "amq."; `kind` is "queue" or "exchange". */
bool amqp_check_unreserved(amqp_channel *channel, const char *kind, hf_span name);
bool amqp_check_not_default(amqp_channel *channel, hf_span exchange_name);

/* True, with `*queue` NULL, when there is no such queue. */
bool amqp_find_queue(amqp_channel *channel, hf_span name, hf_queue **queue);
hf_queue *amqp_require_queue(amqp_channel *channel, hf_span name);
hf_queue *amqp_read_queue(amqp_channel *channel, hf_reader *fields);
hf_exchange *amqp_require_exchange(amqp_channel *channel, hf_span name);

void amqp_fail_no_queue(amqp_channel *channel, hf_span name);
void amqp_fail_locked(amqp_channel *channel, hf_span queue_name);
