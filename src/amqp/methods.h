/* methods.h: from a method frame to its handler. */
#pragma once

#include "amqp/connection.h"

/* Fails the connection unless `fields` is just what `layout` spells: a digit is a number or bits
 * of that many bytes, s a short string, S a long one, T a table. */
bool amqp_fields_check(amqp_connection *connection, uint32_t method_id, const char *layout,
                       hf_reader fields);

/* `payload` has at least the method's id. */
void amqp_method_dispatch(amqp_channel *channel, hf_span payload);

/* Reads fields that have been checked. When the broker gives HF_AGAIN for the channel's waiter it
 * just returns, and is called with the same fields after the wake. */
typedef void amqp_handler(amqp_channel *channel, hf_reader *fields);

/* channel.c */
amqp_handler amqp_channel_open, amqp_channel_flow, amqp_channel_close, amqp_access_request;
/* exchanges.c */
amqp_handler amqp_exchange_declare, amqp_exchange_delete;
/* queues.c */
amqp_handler amqp_queue_declare, amqp_queue_purge, amqp_queue_delete;
/* bindings.c */
amqp_handler amqp_queue_bind, amqp_queue_unbind, amqp_exchange_bind, amqp_exchange_unbind;
/* content.c */
amqp_handler amqp_basic_publish;
/* confirms.c */
amqp_handler amqp_confirm_select;
/* consume.c */
amqp_handler amqp_basic_qos, amqp_basic_consume, amqp_basic_cancel, amqp_basic_get;
/* acks.c */
amqp_handler amqp_basic_ack, amqp_basic_nack, amqp_basic_reject, amqp_basic_recover;
/* tx.c */
amqp_handler amqp_tx_select, amqp_tx_commit, amqp_tx_rollback;

/* Consecutive bit fields share an octet, the first in its lowest bit. */
static inline bool amqp_take_bit(uint8_t *bits) {
    bool set = *bits & 1;
    *bits >>= 1;
    return set;
}

/* Most methods start with a short that once held an access ticket. */
static inline void amqp_skip_ticket(hf_reader *fields) {
    hf_read_u16(fields);
}
