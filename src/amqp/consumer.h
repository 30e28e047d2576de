/* consumer.h: a consumer: its deliveries, its credit, and how it waits for more of either. */
#pragma once

#include "amqp/channel.h"

typedef struct amqp_reply_slot amqp_reply_slot;

/* After a cancel it lives on until its last delivery is acknowledged. */
struct amqp_consumer {
    hf_consumer base;
    amqp_channel *channel;
    hf_entry entry;
    amqp_reply_slot *reply_slot; /* Set when it takes direct replies instead of a queue. */
    hf_link line_link;
    uint64_t unacked_count;
    uint64_t timeout_ms; /* On holding a delivery. Its own, or else as its queue last had it. */
    uint16_t prefetch;
    bool no_ack, cancelled, has_own_timeout, reads_stream;
    bool fed; /* It has had a delivery since it last stood in a line. */
    uint8_t tag_size;
    uint8_t tag[];
};

/* ---- consumer.c ---- */

/* Adds it to the channel, which has none of that tag. The caller attaches it. */
amqp_consumer *amqp_consumer_create(amqp_channel *channel, hf_span tag, bool no_ack);
amqp_consumer *amqp_consumer_find(const amqp_channel *channel, hf_span tag);
/* The ticket commits when an auto-delete queue that goes with it is gone. */
hf_ticket amqp_consumer_cancel(amqp_consumer *consumer);
hf_ticket amqp_consumers_cancel_all(amqp_channel *channel);

/* `count` of its deliveries have been acknowledged. May free a cancelled consumer. */
void amqp_consumer_credit(amqp_consumer *consumer, uint64_t count);
void amqp_line_wake(amqp_line *line);

/* Sends basic.deliver under the channel's next tag. */
void amqp_consumer_deliver(amqp_consumer *consumer, const hf_delivery *delivery);
/* Settles what was just sent under the channel's last tag, or enters it in the ledger. */
void amqp_track_delivery(amqp_channel *channel, amqp_consumer *consumer, bool no_ack,
                         uint64_t timeout_ms, const hf_delivery *delivery);
/* Closes the channel for HF_UNREADABLE. */
void amqp_fail_unreadable(amqp_channel *channel);

/* As amqp_channel_send, for a method that carries a message. */
static inline void amqp_send_with_content(const amqp_channel *channel, size_t start,
                                          hf_span properties, hf_span body) {
    hf_buf *out = amqp_channel_out(channel);
    amqp_frame_finish(out, start);
    amqp_add_content(out, channel->number, properties, body, channel->connection->frame_max);
    amqp_connection_flush(channel->connection);
}

/* ---- acks.c ---- */

void amqp_requeue_all(amqp_channel *channel);
/* Gives back the credit for what the transaction just committed had acknowledged. */
void amqp_commit_acks(amqp_channel *channel);
