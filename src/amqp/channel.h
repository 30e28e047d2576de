/* channel.h: a channel, and how it waits.
 *
 * A channel that must wait for the broker is parked: the frame at hand and those after it go to
 * its backlog, and are replayed on the wake. The connection's other channels go on meanwhile. */
#pragma once

#include "amqp/confirms.h"
#include "amqp/connection.h"
#include "amqp/content.h"
#include "amqp/ledger.h"

typedef enum {
    AMQP_CHANNEL_UNUSED, /* Not opened, or closed again. It exists only while it is parked. */
    AMQP_CHANNEL_READY,
    AMQP_CHANNEL_FAILED, /* We sent close, and discard all until close-ok. */
} amqp_channel_state;

typedef struct amqp_tx amqp_tx;

typedef struct {
    hf_map by_tag;
    amqp_consumer *requester; /* The one that takes direct replies. */
    uint16_t prefetch_each, prefetch_shared;
    uint64_t unacked_count; /* Of all together; basic.get is left out. */
    amqp_line limited;      /* Those that wait for any acknowledgement on the channel. */
} amqp_consumers;

struct amqp_channel {
    amqp_connection *connection;
    hf_entry entry;
    uint16_t number;
    amqp_channel_state state;
    uint32_t method; /* The one being handled. */

    hf_waiter waiter;
    bool throttled; /* What it waits for is admission. */
    hf_buf backlog;
    size_t replayed_size;
    hf_buf held_answer;
    hf_ticket answer_ticket; /* Not 0 while the channel is parked to answer, and not to retry. */
    size_t staged_size;      /* As the server's staging last counted it. */

    amqp_content content;
    hf_ticket last_ticket; /* Of its newest publish or commit. */
    amqp_confirms confirms;
    amqp_tx *tx;

    amqp_consumers consumers;
    amqp_ledger ledger;
    uint64_t last_delivery_tag;

    hf_buf last_queue; /* What an empty queue name stands for. */
    bool naming;       /* `last_queue` was generated for a declare that has not finished. */
};

static inline amqp_server *amqp_server_of(const amqp_channel *channel) {
    return channel->connection->server;
}
static inline hf_broker *amqp_broker_of(const amqp_channel *channel) {
    return channel->connection->server->broker;
}

/* ---- For the connection ---- */

/* Finds or makes it. NULL, with the connection failed, when there would be too many. */
amqp_channel *amqp_channel_for(amqp_connection *connection, uint16_t number);
/* False when the frame must wait in the stream. This and the next may destroy the channel. */
bool amqp_channel_receive(amqp_channel *channel, const amqp_frame *frame);
void amqp_channel_replay(amqp_channel *channel);
/* The channel's waiter wakes this. */
void amqp_channel_wake(hf_waiter *waiter);
/* Sends the confirms that are due, then the held answer, whose ticket must be committed. */
void amqp_channel_send_held(amqp_channel *channel);
void amqp_channel_trim(amqp_channel *channel);

/* Cancels its consumers, requeues its deliveries, forgets what it has staged, and enters `state`.
 * The ticket commits when the auto-delete queues that it leaves are gone. */
hf_ticket amqp_channel_release(amqp_channel *channel, amqp_channel_state state);
/* Releases it for good: it wakes and sends no more. */
void amqp_channel_abandon(amqp_channel *channel);
void amqp_channel_destroy(amqp_channel *channel);

static inline bool amqp_channel_parked(const amqp_channel *channel) {
    return hf_waiter_armed(&channel->waiter) || channel->backlog.size > 0;
}

/* ---- For handlers. After a false from the first two, return, to be called again. ---- */

bool amqp_channel_await(amqp_channel *channel, hf_ticket ticket);
bool amqp_channel_admit(amqp_channel *channel, size_t size);

static inline hf_buf *amqp_channel_out(const amqp_channel *channel) {
    return &channel->connection->stream->out;
}
/* Add the method's fields to amqp_channel_out, then pass the result to one of the next two. */
static inline size_t amqp_channel_start(const amqp_channel *channel, amqp_method_id method) {
    return amqp_method_start(amqp_channel_out(channel), channel->number, method);
}
static inline void amqp_channel_send(const amqp_channel *channel, size_t start) {
    amqp_connection_send(channel->connection, start);
}
/* Holds the frame back, and parks the channel, until `ticket` is committed. */
void amqp_channel_send_after(amqp_channel *channel, hf_ticket ticket, size_t start);
/* The same, but with `no_wait` the frame is dropped: later methods still wait for the ticket. */
void amqp_channel_answer(amqp_channel *channel, hf_ticket ticket, size_t start, bool no_wait);
/* Sends a method that has no fields. */
static inline void amqp_channel_signal(const amqp_channel *channel, amqp_method_id method) {
    amqp_channel_send(channel, amqp_channel_start(channel, method));
}
/* Counts of messages and consumers have 32 bits on the wire. */
static inline void amqp_add_count(hf_buf *out, uint64_t count) {
    hf_buf_add_u32(out, (uint32_t)hf_min(count, UINT32_MAX));
}
