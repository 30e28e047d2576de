/* consume.c: basic.qos, consume, cancel and get. */
#include "amqp/annotate.h"
#include "amqp/arguments.h"
#include "amqp/consumer.h"
#include "amqp/methods.h"
#include "amqp/names.h"
#include "amqp/reply_to.h"
#include "amqp/streams.h"
#include "amqp/timeout.h"

static void adjust_running_consumers(amqp_consumers *consumers) {
    HF_MAP_EACH (entry, &consumers->by_tag) {
        amqp_consumer *consumer = HF_CONTAINER(entry, amqp_consumer, entry);
        consumer->prefetch = consumers->prefetch_each;
        if (consumer->reply_slot == NULL) hf_consumer_wake(&consumer->base);
    }
}

void amqp_basic_qos(amqp_channel *channel, hf_reader *fields) {
    uint32_t prefetch_size = hf_read_u32(fields);
    uint16_t prefetch_count = hf_read_u16(fields);
    uint8_t bits = hf_read_u8(fields);
    bool global = amqp_take_bit(&bits);
    amqp_consumers *consumers = &channel->consumers;
    if (prefetch_size != 0) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_NOT_IMPLEMENTED,
                             "prefetch_size!=0 (%u)", prefetch_size);
        return;
    }
    if (global) {
        consumers->prefetch_shared = prefetch_count;
        amqp_line_wake(&consumers->limited);
    } else {
        consumers->prefetch_each = prefetch_count;
        if (channel->connection->client.adjusts_prefetch) adjust_running_consumers(consumers);
    }
    amqp_channel_signal(channel, AMQP_BASIC_QOS_OK);
}

typedef struct {
    hf_span queue, tag, table;
    bool no_ack, exclusive;
} subscription;

static bool consume_replies(amqp_channel *channel, const subscription *wanted) {
    if (channel->consumers.requester != NULL) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "reply consumer already set");
        return false;
    }
    if (!wanted->no_ack) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "reply consumer cannot acknowledge");
        return false;
    }
    amqp_reply_register(amqp_consumer_create(channel, wanted->tag, wanted->no_ack));
    return true;
}

static void apply_arguments(amqp_consumer *consumer, const hf_rules *rules, hf_span arguments) {
    hf_attribute priority;
    if (hf_attributes_find(arguments, "x-priority", &priority)) {
        consumer->base.priority = (int64_t)hf_load_u64(priority.value.data);
    }
    uint64_t own_ms = hf_rules_resolve(HF_ON_CONSUMER, arguments, (hf_span){0}).consumer_timeout_ms;
    consumer->has_own_timeout = own_ms != 0;
    consumer->timeout_ms = own_ms != 0 ? own_ms : amqp_timeout_of(consumer->channel, rules);
    consumer->reads_stream = rules->subject == HF_ON_STREAM;
    amqp_set_stream_start(&consumer->base, arguments);
}

static bool consume_queue(amqp_channel *channel, const subscription *wanted) {
    hf_queue *queue = amqp_require_queue(channel, wanted->queue);
    if (queue == NULL) return false;
    amqp_label label = amqp_queue_label(channel, wanted->queue);
    if (!amqp_arguments_check(channel, HF_ON_CONSUMER, &label, wanted->table)) return false;
    hf_span arguments = amqp_arguments_convert(channel, wanted->table);
    hf_queue_info info = hf_queue_describe(queue);
    if (!amqp_check_reader(channel, &info, arguments, wanted->no_ack)) return false;

    amqp_consumer *consumer = amqp_consumer_create(channel, wanted->tag, wanted->no_ack);
    consumer->base.exclusive = wanted->exclusive;
    apply_arguments(consumer, info.rules, arguments);
    if (hf_consumer_attach(&consumer->base, queue) == HF_DONE) return true;
    amqp_channel_fail(channel, AMQP_ACCESS_REFUSED, "%s in exclusive use", label.text);
    return false;
}

static void answer_with_tag(amqp_channel *channel, amqp_method_id method, hf_span tag,
                            hf_ticket ticket, bool no_wait) {
    size_t start = amqp_channel_start(channel, method);
    hf_buf_add_str8(amqp_channel_out(channel), tag);
    amqp_channel_answer(channel, ticket, start, no_wait);
}

void amqp_basic_consume(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    amqp_name queue;
    if (!amqp_read_queue_name(channel, fields, &queue)) return;
    subscription wanted = {.queue = amqp_name_span(&queue), .tag = hf_read_str8(fields)};
    uint8_t bits = hf_read_u8(fields);
    amqp_take_bit(&bits); /* no-local, which RabbitMQ ignores too. */
    wanted.no_ack = amqp_take_bit(&bits);
    wanted.exclusive = amqp_take_bit(&bits);
    bool no_wait = amqp_take_bit(&bits);
    wanted.table = hf_read_str32(fields);

    amqp_name generated;
    if (wanted.tag.size == 0) {
        generated = amqp_generate_name(amqp_server_of(channel), "amq.ctag-");
        wanted.tag = amqp_name_span(&generated);
    }
    if (amqp_consumer_find(channel, wanted.tag) != NULL) {
        amqp_connection_fail(channel->connection, channel->method, AMQP_NOT_ALLOWED,
                             "attempt to reuse consumer tag '%.*s'", HF_SPAN_ARG(wanted.tag));
    } else if (amqp_is_reply_queue(wanted.queue) ? consume_replies(channel, &wanted)
                                                 : consume_queue(channel, &wanted)) {
        answer_with_tag(channel, AMQP_BASIC_CONSUME_OK, wanted.tag, 0, no_wait);
    }
}

void amqp_basic_cancel(amqp_channel *channel, hf_reader *fields) {
    hf_span tag = hf_read_str8(fields);
    uint8_t bits = hf_read_u8(fields);
    bool no_wait = amqp_take_bit(&bits);
    amqp_consumer *consumer = amqp_consumer_find(channel, tag);
    hf_ticket ticket = consumer != NULL ? amqp_consumer_cancel(consumer) : 0;
    answer_with_tag(channel, AMQP_BASIC_CANCEL_OK, tag, ticket, no_wait);
}

static void send_get_ok(amqp_channel *channel, const hf_delivery *delivery, uint64_t left_count) {
    amqp_envelope envelope = amqp_delivered_envelope(channel, delivery, false);
    hf_buf *out = amqp_channel_out(channel);
    size_t start = amqp_channel_start(channel, AMQP_BASIC_GET_OK);
    hf_buf_add_u64(out, ++channel->last_delivery_tag);
    hf_buf_add_u8(out, delivery->redelivered);
    hf_buf_add(out, envelope.route);
    amqp_add_count(out, left_count);
    amqp_send_with_content(channel, start, envelope.properties, delivery->message.body);
}

void amqp_basic_get(amqp_channel *channel, hf_reader *fields) {
    /* Nobody would receive the message. */
    if (channel->connection->orphaned) return;
    amqp_skip_ticket(fields);
    hf_queue *queue = amqp_read_queue(channel, fields);
    if (queue == NULL) return;
    hf_queue_info info = hf_queue_describe(queue);
    if (!amqp_check_not_stream(channel, &info, "basic.get")) return;
    uint8_t bits = hf_read_u8(fields);
    bool no_ack = amqp_take_bit(&bits);
    if (!no_ack && channel->ledger.count >= AMQP_UNACKED_MAX) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "channel has reached the maximum (%d) of unacknowledged deliveries",
                          AMQP_UNACKED_MAX);
        return;
    }
    uint64_t timeout_ms = amqp_timeout_of(channel, info.rules);
    hf_delivery delivery;
    hf_status status = hf_queue_get(queue, &channel->waiter, &delivery);
    if (status == HF_DONE) {
        send_get_ok(channel, &delivery, hf_max(info.ready_count, 1) - 1);
        amqp_track_delivery(channel, NULL, no_ack, timeout_ms, &delivery);
    } else if (status == HF_EMPTY) {
        size_t start = amqp_channel_start(channel, AMQP_BASIC_GET_EMPTY);
        hf_buf_add_str8(amqp_channel_out(channel), (hf_span){0});
        amqp_channel_send(channel, start);
    } else if (status == HF_UNREADABLE) {
        amqp_fail_unreadable(channel);
    }
}
