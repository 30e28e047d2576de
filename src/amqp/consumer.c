#include "amqp/consumer.h"

#include "amqp/annotate.h"
#include "amqp/errors.h"
#include "amqp/reply_to.h"

static hf_span tag_of(const amqp_consumer *consumer) {
    return (hf_span){consumer->tag, consumer->tag_size};
}

static void wait_in(amqp_line *line, amqp_consumer *consumer) {
    hf_list_remove(&consumer->line_link);
    hf_list_push(consumer->fed ? &line->fed : &line->hungry, &consumer->line_link);
    consumer->fed = false;
}

static void wake_all(hf_list *consumers) {
    for (hf_link *link; (link = hf_list_pop(consumers)) != NULL;) {
        hf_consumer_wake(&HF_CONTAINER(link, amqp_consumer, line_link)->base);
    }
}

void amqp_line_wake(amqp_line *line) {
    wake_all(&line->hungry);
    wake_all(&line->fed);
}

static bool has_own_credit(const amqp_consumer *consumer) {
    return consumer->prefetch == 0 || consumer->unacked_count < consumer->prefetch;
}

static bool has_shared_credit(const amqp_channel *channel) {
    const amqp_consumers *consumers = &channel->consumers;
    return channel->ledger.count < AMQP_UNACKED_MAX &&
           (consumers->prefetch_shared == 0 ||
            consumers->unacked_count < consumers->prefetch_shared);
}

/* When it cannot, the consumer is left where whatever it lacks will wake it. */
static bool can_take(amqp_consumer *consumer) {
    amqp_channel *channel = consumer->channel;
    amqp_connection *connection = channel->connection;
    if (connection->state != AMQP_RUNNING || !has_own_credit(consumer)) return false;
    if (!consumer->no_ack && !has_shared_credit(channel)) {
        wait_in(&channel->consumers.limited, consumer);
        return false;
    }
    if (hf_stream_unsent(connection->stream) >= AMQP_UNSENT_DELIVERIES_MAX) {
        wait_in(&connection->congested, consumer);
        return false;
    }
    return true;
}

void amqp_consumer_deliver(amqp_consumer *consumer, const hf_delivery *delivery) {
    amqp_channel *channel = consumer->channel;
    amqp_envelope envelope = amqp_delivered_envelope(channel, delivery, consumer->reads_stream);
    size_t start = amqp_channel_start(channel, AMQP_BASIC_DELIVER);
    size_t size = 1 + consumer->tag_size + sizeof(uint64_t) + 1 + envelope.route.size;
    uint8_t *at = hf_buf_extend(amqp_channel_out(channel), size);
    at = hf_put_span(hf_put_u8(at, consumer->tag_size), tag_of(consumer));
    at = hf_put_u64(at, ++channel->last_delivery_tag);
    hf_put_span(hf_put_u8(at, delivery->redelivered), envelope.route);
    amqp_send_with_content(channel, start, envelope.properties, delivery->message.body);
}

void amqp_track_delivery(amqp_channel *channel, amqp_consumer *consumer, bool no_ack,
                         uint64_t timeout_ms, const hf_delivery *delivery) {
    if (no_ack) {
        hf_settle(amqp_broker_of(channel), (hf_held){delivery->log_id, delivery->offset, 1},
                  HF_ACCEPT);
        return;
    }
    amqp_ledger_add(&channel->ledger, channel->last_delivery_tag, consumer, timeout_ms, delivery);
    if (consumer == NULL) return;
    consumer->unacked_count++;
    channel->consumers.unacked_count++;
}

static bool offer(hf_consumer *base, const hf_delivery *delivery) {
    amqp_consumer *consumer = HF_CONTAINER(base, amqp_consumer, base);
    if (!can_take(consumer)) return false;
    amqp_connection *connection = consumer->channel->connection;
    amqp_consumer_deliver(consumer, delivery);
    amqp_track_delivery(consumer->channel, consumer, consumer->no_ack, consumer->timeout_ms,
                        delivery);
    connection->delivery_mark = hf_stream_unsent(connection->stream);
    consumer->fed = true;
    return true;
}

void amqp_fail_unreadable(amqp_channel *channel) {
    amqp_channel_fail(
        channel, AMQP_INTERNAL_ERROR,
        "the queue's next message is damaged or cannot be read; see the broker's log");
}

static void ended(hf_consumer *base, hf_status why) {
    amqp_consumer *consumer = HF_CONTAINER(base, amqp_consumer, base);
    amqp_channel *channel = consumer->channel;
    if (why == HF_UNREADABLE) {
        channel->method = AMQP_BASIC_CONSUME;
        amqp_fail_unreadable(channel);
        return;
    }
    if (channel->connection->client.takes_cancel) {
        const bool no_wait = true;
        size_t start = amqp_channel_start(channel, AMQP_BASIC_CANCEL);
        hf_buf_add_str8(amqp_channel_out(channel), tag_of(consumer));
        hf_buf_add_u8(amqp_channel_out(channel), no_wait);
        amqp_channel_send(channel, start);
    }
    amqp_consumer_cancel(consumer);
}

amqp_consumer *amqp_consumer_create(amqp_channel *channel, hf_span tag, bool no_ack) {
    amqp_consumer *consumer = hf_alloc(sizeof *consumer + tag.size);
    consumer->base.offer = offer;
    consumer->base.ended = ended;
    consumer->channel = channel;
    consumer->no_ack = no_ack;
    consumer->prefetch = channel->consumers.prefetch_each;
    consumer->tag_size = (uint8_t)tag.size;
    hf_put_span(consumer->tag, tag);
    hf_map_add(&channel->consumers.by_tag, &consumer->entry, tag_of(consumer));
    return consumer;
}

amqp_consumer *amqp_consumer_find(const amqp_channel *channel, hf_span tag) {
    hf_entry *entry = hf_map_find(&channel->consumers.by_tag, tag);
    return entry != NULL ? HF_CONTAINER(entry, amqp_consumer, entry) : NULL;
}

hf_ticket amqp_consumer_cancel(amqp_consumer *consumer) {
    hf_ticket ticket = 0;
    if (consumer->reply_slot != NULL) {
        amqp_reply_unregister(consumer);
    } else {
        ticket = hf_consumer_detach(&consumer->base);
    }
    hf_map_remove(&consumer->channel->consumers.by_tag, &consumer->entry);
    hf_list_remove(&consumer->line_link);
    consumer->cancelled = true;
    if (consumer->unacked_count == 0) free(consumer);
    return ticket;
}

hf_ticket amqp_consumers_cancel_all(amqp_channel *channel) {
    hf_ticket ticket = 0;
    HF_MAP_EACH (entry, &channel->consumers.by_tag) {
        ticket = hf_max(ticket, amqp_consumer_cancel(HF_CONTAINER(entry, amqp_consumer, entry)));
    }
    return ticket;
}

void amqp_consumer_credit(amqp_consumer *consumer, uint64_t count) {
    bool was_spent = !has_own_credit(consumer);
    consumer->unacked_count -= count;
    consumer->channel->consumers.unacked_count -= count;
    if (consumer->cancelled) {
        if (consumer->unacked_count == 0) free(consumer);
    } else if (was_spent) {
        hf_consumer_wake(&consumer->base);
    }
}
