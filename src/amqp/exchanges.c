/* exchanges.c: exchange.declare and delete. */
#include "amqp/arguments.h"
#include "amqp/methods.h"
#include "amqp/names.h"

#define DELAYED_TYPE "x-delayed-message"

static const char *const type_names[HF_EXCHANGE_TYPE_COUNT] = {
    [HF_EXCHANGE_DIRECT] = "direct",
    [HF_EXCHANGE_FANOUT] = "fanout",
    [HF_EXCHANGE_TOPIC] = "topic",
    [HF_EXCHANGE_HEADERS] = "headers",
    [HF_EXCHANGE_HASH] = "x-consistent-hash",
    [HF_EXCHANGE_DEDUPLICATING] = "x-message-deduplication",
};

static hf_span type_name(const hf_exchange_spec *spec) {
    return hf_span_of(spec->delayed ? DELAYED_TYPE : type_names[spec->type]);
}

static bool parse_type(amqp_channel *channel, hf_span name, hf_span table, hf_exchange_spec *spec) {
    spec->delayed = hf_span_is(name, DELAYED_TYPE);
    if (spec->delayed) name = amqp_table_get(table, "x-delayed-type", AMQP_TAG_TEXT);
    for (spec->type = 0; spec->type < HF_EXCHANGE_TYPE_COUNT; spec->type++) {
        if (hf_span_is(name, type_names[spec->type])) return true;
    }
    if (!spec->delayed) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "unknown exchange type '%.*s'",
                          HF_SPAN_ARG(name));
    } else {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "Invalid argument, %s",
                          hf_span_is(name, DELAYED_TYPE)
                              ? "'" DELAYED_TYPE "' can't be used for 'x-delayed-type'"
                              : "'x-delayed-type' must be an existing exchange type");
    }
    return false;
}

static bool is_equivalent(amqp_redeclare redeclare, const hf_exchange_spec *received,
                          const hf_exchange_spec *current) {
    return amqp_same_text(redeclare, "type", type_name(received), type_name(current)) &&
           amqp_same_flag(redeclare, "durable", received->durable, current->durable) &&
           amqp_same_flag(redeclare, "auto_delete", received->auto_delete, current->auto_delete) &&
           amqp_same_flag(redeclare, "internal", received->internal, current->internal) &&
           amqp_same_arguments(redeclare, HF_ON_EXCHANGE, received->arguments, current->arguments);
}

/* True once it exists as asked. */
static bool declare(amqp_channel *channel, hf_exchange_spec *spec, hf_span table) {
    hf_session *session = channel->connection->session;
    amqp_label label = amqp_exchange_label(channel, spec->name);
    if (!amqp_arguments_check(channel, HF_ON_EXCHANGE, &label, table)) return false;
    spec->arguments = amqp_arguments_convert(channel, table);
    const hf_exchange *exchange = hf_exchange_find(session, spec->name);
    if (exchange != NULL) {
        return is_equivalent((amqp_redeclare){channel, &label}, spec,
                             hf_exchange_describe(exchange));
    }
    if (amqp_check_unreserved(channel, "exchange", spec->name)) {
        hf_exchange_create(session, spec, &channel->waiter);
    }
    return false;
}

void amqp_exchange_declare(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    amqp_name name = amqp_read_name(fields);
    hf_exchange_spec spec = {.name = amqp_name_span(&name)};
    hf_span type = hf_read_str8(fields);
    uint8_t bits = hf_read_u8(fields);
    bool passive = amqp_take_bit(&bits);
    spec.durable = amqp_take_bit(&bits);
    spec.auto_delete = amqp_take_bit(&bits);
    spec.internal = amqp_take_bit(&bits);
    bool no_wait = amqp_take_bit(&bits);
    hf_span table = hf_read_str32(fields);

    if (!amqp_check_not_default(channel, spec.name)) return;
    bool exists = passive
                      ? amqp_require_exchange(channel, spec.name) != NULL
                      : parse_type(channel, type, table, &spec) && declare(channel, &spec, table);
    if (exists && !no_wait) amqp_channel_signal(channel, AMQP_EXCHANGE_DECLARE_OK);
}

void amqp_exchange_delete(amqp_channel *channel, hf_reader *fields) {
    amqp_skip_ticket(fields);
    amqp_name given = amqp_read_name(fields);
    hf_span name = amqp_name_span(&given);
    uint8_t bits = hf_read_u8(fields);
    bool if_unused = amqp_take_bit(&bits);
    bool no_wait = amqp_take_bit(&bits);

    if (!amqp_check_not_default(channel, name)) return;
    if (hf_span_starts_with(name, "amq.")) {
        amqp_channel_fail(channel, AMQP_ACCESS_REFUSED, "deletion of system %s not allowed",
                          amqp_exchange_label(channel, name).text);
        return;
    }
    hf_exchange *exchange = hf_exchange_find(channel->connection->session, name);
    hf_ticket ticket = 0;
    hf_status status = exchange != NULL
                           ? hf_exchange_delete(exchange, if_unused, &channel->waiter, &ticket)
                           : HF_DONE;
    if (status == HF_DONE) {
        amqp_channel_answer(channel, ticket, amqp_channel_start(channel, AMQP_EXCHANGE_DELETE_OK),
                            no_wait);
    } else if (status == HF_IN_USE) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED, "%s in use",
                          amqp_exchange_label(channel, name).text);
    }
}
