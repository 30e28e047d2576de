/* bindings.c: bind and unbind, of queues and of exchanges. */
#include "amqp/arguments.h"
#include "amqp/methods.h"
#include "amqp/names.h"
#include "amqp/reply_to.h"

typedef struct {
    bool to_queue;
    amqp_name destination, source;
    hf_span key, table;
    bool no_wait;
} request;

static bool check_ends(amqp_channel *channel, const request *wanted) {
    hf_span destination = amqp_name_span(&wanted->destination);
    if (wanted->to_queue && amqp_is_reply_address(destination)) {
        amqp_channel_fail(channel, AMQP_ACCESS_REFUSED,
                          "cannot bind or unbind to a volatile (direct reply-to) queue");
        return false;
    }
    return (wanted->to_queue || amqp_check_not_default(channel, destination)) &&
           amqp_check_not_default(channel, amqp_name_span(&wanted->source));
}

static bool read_request(amqp_channel *channel, hf_reader *fields, request *wanted) {
    amqp_skip_ticket(fields);
    hf_reader ahead = *fields;
    bool implies_queue = wanted->to_queue && hf_read_str8(&ahead).size == 0;
    if (!wanted->to_queue) {
        wanted->destination = amqp_read_name(fields);
    } else if (!amqp_read_queue_name(channel, fields, &wanted->destination)) {
        return false;
    }
    wanted->source = amqp_read_name(fields);
    wanted->key = hf_read_str8(fields);
    if (implies_queue && wanted->key.size == 0) wanted->key = amqp_name_span(&wanted->destination);
    uint8_t bits = channel->method == AMQP_QUEUE_UNBIND ? 0 : hf_read_u8(fields);
    wanted->no_wait = amqp_take_bit(&bits);
    wanted->table = hf_read_str32(fields);
    return check_ends(channel, wanted);
}

static bool check_weight(amqp_channel *channel, hf_span key) {
    bool negative = hf_span_starts_with(key, "-");
    hf_span digits = negative ? (hf_span){key.data + 1, key.size - 1} : key;
    uint64_t weight;
    if (!hf_decimal_parse(digits, &weight)) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "The binding key must be an integer: <<\"%.*s\">>", HF_SPAN_ARG(key));
    } else if (negative || weight == 0) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "The binding key must be greater than 0");
    } else {
        return true;
    }
    return false;
}

static void bind(amqp_channel *channel, hf_reader *fields, amqp_method_id answer) {
    request wanted = {.to_queue = answer == AMQP_QUEUE_BIND_OK};
    if (!read_request(channel, fields, &wanted)) return;
    hf_span destination = amqp_name_span(&wanted.destination);
    hf_binding_spec spec = {.key = wanted.key};
    spec.source = amqp_require_exchange(channel, amqp_name_span(&wanted.source));
    if (spec.source == NULL) return;
    if (wanted.to_queue) {
        spec.queue = amqp_require_queue(channel, destination);
    } else {
        spec.exchange = amqp_require_exchange(channel, destination);
    }
    if (spec.queue == NULL && spec.exchange == NULL) return;
    hf_exchange_type type = hf_exchange_describe(spec.source)->type;
    if (type == HF_EXCHANGE_HEADERS && !amqp_arguments_check_match(channel, wanted.table)) return;
    if (type == HF_EXCHANGE_HASH && !check_weight(channel, wanted.key)) return;
    spec.arguments = amqp_arguments_convert(channel, wanted.table);
    if (hf_bind(&spec, &channel->waiter) == HF_DONE && !wanted.no_wait) {
        amqp_channel_signal(channel, answer);
    }
}

static void unbind(amqp_channel *channel, hf_reader *fields, amqp_method_id answer) {
    request wanted = {.to_queue = answer == AMQP_QUEUE_UNBIND_OK};
    if (!read_request(channel, fields, &wanted)) return;
    hf_session *session = channel->connection->session;
    hf_span destination = amqp_name_span(&wanted.destination);
    hf_binding_spec spec = {.source = hf_exchange_find(session, amqp_name_span(&wanted.source)),
                            .key = wanted.key,
                            .arguments = amqp_arguments_convert(channel, wanted.table)};
    if (!wanted.to_queue) {
        spec.exchange = hf_exchange_find(session, destination);
    } else if (!amqp_find_queue(channel, destination, &spec.queue)) {
        return;
    }
    bool has_both_ends = spec.source != NULL && (spec.queue != NULL || spec.exchange != NULL);
    hf_ticket ticket = has_both_ends ? hf_unbind(&spec) : 0;
    amqp_channel_answer(channel, ticket, amqp_channel_start(channel, answer), wanted.no_wait);
}

void amqp_queue_bind(amqp_channel *channel, hf_reader *fields) {
    bind(channel, fields, AMQP_QUEUE_BIND_OK);
}

void amqp_exchange_bind(amqp_channel *channel, hf_reader *fields) {
    bind(channel, fields, AMQP_EXCHANGE_BIND_OK);
}

void amqp_queue_unbind(amqp_channel *channel, hf_reader *fields) {
    unbind(channel, fields, AMQP_QUEUE_UNBIND_OK);
}

void amqp_exchange_unbind(amqp_channel *channel, hf_reader *fields) {
    unbind(channel, fields, AMQP_EXCHANGE_UNBIND_OK);
}
