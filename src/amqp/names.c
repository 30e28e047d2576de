#include "amqp/names.h"

#include "amqp/errors.h"

amqp_name amqp_generate_name(const amqp_server *server, const char *prefix) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    amqp_name name = {.size = (uint8_t)(strlen(prefix) + AMQP_RANDOM_CHARACTERS)};
    uint8_t *suffix = hf_put_span(name.bytes, hf_span_of(prefix));
    server->options.random(suffix, AMQP_RANDOM_CHARACTERS);
    for (size_t i = 0; i < AMQP_RANDOM_CHARACTERS; i++) {
        suffix[i] = (uint8_t)alphabet[suffix[i] % (sizeof alphabet - 1)];
    }
    return name;
}

amqp_name amqp_name_of(hf_span text) {
    amqp_name name = {0};
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '\r' && text.data[i] != '\n') name.bytes[name.size++] = text.data[i];
    }
    return name;
}

amqp_name amqp_read_name(hf_reader *fields) {
    return amqp_name_of(hf_read_str8(fields));
}

bool amqp_read_queue_name(amqp_channel *channel, hf_reader *fields, amqp_name *name) {
    hf_span given = hf_read_str8(fields);
    if (given.size == 0) given = hf_buf_span(&channel->last_queue);
    *name = amqp_name_of(given);
    if (given.size == 0) amqp_channel_fail(channel, AMQP_NOT_FOUND, "no previously declared queue");
    return given.size > 0;
}

bool amqp_check_unreserved(amqp_channel *channel, const char *kind, hf_span name) {
    if (!hf_span_starts_with(name, "amq.")) return true;
    amqp_channel_fail(channel, AMQP_ACCESS_REFUSED,
                      "%s name '%.*s' contains reserved prefix 'amq.*'", kind, HF_SPAN_ARG(name));
    return false;
}

bool amqp_check_not_default(amqp_channel *channel, hf_span exchange_name) {
    if (exchange_name.size > 0) return true;
    amqp_channel_fail(channel, AMQP_ACCESS_REFUSED,
                      "operation not permitted on the default exchange");
    return false;
}

void amqp_fail_no_queue(amqp_channel *channel, hf_span name) {
    amqp_channel_fail(channel, AMQP_NOT_FOUND, "no %s", amqp_queue_label(channel, name).text);
}

void amqp_fail_locked(amqp_channel *channel, hf_span queue_name) {
    amqp_channel_fail(channel, AMQP_RESOURCE_LOCKED,
                      "cannot obtain exclusive access to locked %s. It could be originally "
                      "declared on another connection or the exclusive property value does not "
                      "match that of the original declaration.",
                      amqp_queue_label(channel, queue_name).text);
}

bool amqp_find_queue(amqp_channel *channel, hf_span name, hf_queue **queue) {
    hf_status status = hf_queue_find(channel->connection->session, name, &channel->waiter, queue);
    if (status != HF_DONE) *queue = NULL;
    if (status == HF_LOCKED) amqp_fail_locked(channel, name);
    return status == HF_DONE || status == HF_NOT_FOUND;
}

hf_queue *amqp_require_queue(amqp_channel *channel, hf_span name) {
    hf_queue *queue = NULL;
    if (amqp_find_queue(channel, name, &queue) && queue == NULL) amqp_fail_no_queue(channel, name);
    return queue;
}

hf_queue *amqp_read_queue(amqp_channel *channel, hf_reader *fields) {
    amqp_name name;
    if (!amqp_read_queue_name(channel, fields, &name)) return NULL;
    return amqp_require_queue(channel, amqp_name_span(&name));
}

hf_exchange *amqp_require_exchange(amqp_channel *channel, hf_span name) {
    hf_exchange *exchange = hf_exchange_find(channel->connection->session, name);
    if (exchange == NULL) {
        amqp_channel_fail(channel, AMQP_NOT_FOUND, "no %s",
                          amqp_exchange_label(channel, name).text);
    }
    return exchange;
}
