/* channel.c: a channel's life, and the methods of the channel and access classes. */
#include "amqp/channel.h"

#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/methods.h"
#include "amqp/staging.h"
#include "amqp/tx.h"

static hf_span key_of(const uint16_t *number) {
    return (hf_span){(const uint8_t *)number, sizeof *number};
}

amqp_channel *amqp_channel_for(amqp_connection *connection, uint16_t number) {
    hf_entry *entry = hf_map_find(&connection->channels, key_of(&number));
    if (entry != NULL) return HF_CONTAINER(entry, amqp_channel, entry);
    size_t count = hf_map_count(&connection->channels);
    if (count >= connection->channel_max) {
        amqp_connection_fail(
            connection, AMQP_NO_METHOD, AMQP_NOT_ALLOWED,
            "number of channels opened (%zu) has reached the negotiated channel_max (%u)", count,
            connection->channel_max);
        return NULL;
    }
    amqp_channel *channel = hf_alloc(sizeof *channel);
    channel->connection = connection;
    channel->number = number;
    channel->waiter.wake = amqp_channel_wake;
    hf_map_add(&connection->channels, &channel->entry, key_of(&channel->number));
    return channel;
}

hf_ticket amqp_channel_release(amqp_channel *channel, amqp_channel_state state) {
    channel->state = state;
    hf_ticket ticket = amqp_consumers_cancel_all(channel);
    amqp_tx_destroy(channel);
    amqp_requeue_all(channel);
    amqp_ledger_trim(&channel->ledger);
    amqp_content_free(&channel->content);
    hf_buf_free(&channel->last_queue);
    amqp_staging_recount(channel);
    return ticket;
}

void amqp_channel_abandon(amqp_channel *channel) {
    amqp_channel_release(channel, AMQP_CHANNEL_FAILED);
    hf_waiter_cancel(&channel->waiter);
    hf_waiter_cancel(&channel->confirms.waiter);
}

void amqp_channel_destroy(amqp_channel *channel) {
    amqp_connection *connection = channel->connection;
    connection->backlog_size -= channel->backlog.size - channel->replayed_size;
    hf_buf_free(&channel->backlog);
    amqp_channel_abandon(channel);
    hf_buf_free(&channel->held_answer);
    amqp_confirms_free(&channel->confirms);
    if (connection->recent_channel == channel) connection->recent_channel = NULL;
    hf_map_remove(&connection->channels, &channel->entry);
    free(channel);
}

void amqp_channel_trim(amqp_channel *channel) {
    if (channel->backlog.size == 0) hf_buf_free(&channel->backlog);
    if (channel->content.expected == AMQP_EXPECT_METHOD) amqp_content_free(&channel->content);
    amqp_ledger_trim(&channel->ledger);
    amqp_staging_recount(channel);
}

void amqp_channel_open(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    if (channel->state != AMQP_CHANNEL_UNUSED) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_CHANNEL_ERROR,
                             "second 'channel.open' seen");
        return;
    }
    /* An open that came right behind a close finds what that channel left. */
    amqp_confirms_free(&channel->confirms);
    channel->consumers = (amqp_consumers){0};
    channel->last_delivery_tag = 0;
    channel->naming = false;
    channel->state = AMQP_CHANNEL_READY;

    size_t start = amqp_channel_start(channel, AMQP_CHANNEL_OPEN_OK);
    hf_buf_add_str32(amqp_channel_out(channel), (hf_span){0});
    amqp_channel_send(channel, start);
}

void amqp_channel_close(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    hf_ticket released = amqp_channel_release(channel, AMQP_CHANNEL_UNUSED);
    hf_ticket ticket = hf_max(released, hf_broker_barrier(amqp_broker_of(channel)));
    amqp_channel_send_after(channel, ticket, amqp_channel_start(channel, AMQP_CHANNEL_CLOSE_OK));
}

void amqp_channel_flow(amqp_channel *channel, hf_reader *fields) {
    uint8_t bits = hf_read_u8(fields);
    bool active = amqp_take_bit(&bits);
    if (!active) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_NOT_IMPLEMENTED,
                             "active=false");
        return;
    }
    size_t start = amqp_channel_start(channel, AMQP_CHANNEL_FLOW_OK);
    hf_buf_add_u8(amqp_channel_out(channel), active);
    amqp_channel_send(channel, start);
}

void amqp_access_request(amqp_channel *channel, hf_reader *fields) {
    (void)fields;
    const uint16_t ticket = 1;
    size_t start = amqp_channel_start(channel, AMQP_ACCESS_REQUEST_OK);
    hf_buf_add_u16(amqp_channel_out(channel), ticket);
    amqp_channel_send(channel, start);
}
