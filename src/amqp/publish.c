#include "amqp/publish.h"

#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/names.h"
#include "amqp/properties.h"
#include "amqp/reply_to.h"
#include "amqp/tx.h"

typedef struct {
    hf_routing routing;
    amqp_scratch *scratch;
    hf_span properties;
} message_routing;

static hf_span headers_as_attributes(hf_routing *routing) {
    message_routing *message = HF_CONTAINER(routing, message_routing, routing);
    amqp_properties properties;
    amqp_properties_parse(message->properties, &properties);
    amqp_table_to_attributes(properties.headers, &message->scratch->attributes);
    return hf_buf_span(&message->scratch->attributes);
}

static void add_keys(amqp_scratch *scratch, const amqp_field *header) {
    hf_reader items = hf_reader_of(header->value);
    for (amqp_field item; amqp_array_next(&items, &item);) {
        if (item.tag == AMQP_TAG_TEXT && item.value.size <= AMQP_NAME_MAX) {
            HF_VEC_PUSH(scratch->keys, item.value);
        }
    }
}

/* Routes by CC and BCC too, and gives the envelope as consumers may see it. */
static hf_span expand(const amqp_channel *channel, const amqp_envelope *envelope,
                      hf_routing *routing) {
    amqp_scratch *scratch = &amqp_server_of(channel)->scratch;
    amqp_properties properties;
    amqp_properties_parse(envelope->properties, &properties);

    scratch->keys.count = 0;
    HF_VEC_PUSH(scratch->keys, envelope->routing_key);
    add_keys(scratch, &properties.cc);
    add_keys(scratch, &properties.bcc);
    routing->keys = scratch->keys.items;
    routing->key_count = scratch->keys.count;

    hf_span reply_to = {0};
    if (amqp_is_reply_queue(properties.reply_to)) reply_to = amqp_reply_address(channel);
    scratch->envelope.size = 0;
    hf_buf_add(&scratch->envelope, envelope->route);
    amqp_properties_rewrite(envelope->properties, &properties, reply_to, &scratch->envelope);
    return hf_buf_span(&scratch->envelope);
}

void amqp_return(const amqp_channel *channel, const hf_message *message) {
    amqp_envelope envelope = amqp_envelope_open(message->envelope);
    hf_buf *out = amqp_channel_out(channel);
    size_t start = amqp_channel_start(channel, AMQP_BASIC_RETURN);
    hf_buf_add_u16(out, AMQP_NO_ROUTE);
    hf_buf_add_str8(out, hf_span_of(amqp_reply_name(AMQP_NO_ROUTE)));
    hf_buf_add(out, envelope.route);
    amqp_send_with_content(channel, start, envelope.properties, message->body);
}

static bool is_repeated(const hf_routing *routing, size_t index) {
    for (size_t i = index; i-- > 0;) {
        if (hf_span_equal(routing->keys[i], routing->keys[index])) return true;
    }
    return false;
}

/* Serves the keys that are addresses of requesters, and tells whether there was one. */
static bool reply_directly(amqp_channel *channel, const hf_routing *routing,
                           const hf_message *message) {
    bool addressed = false;
    for (size_t i = 0; i < routing->key_count; i++) {
        hf_span key = routing->keys[i];
        if (!amqp_is_reply_address(key) || is_repeated(routing, i)) continue;
        addressed = true;
        if (channel->tx != NULL) {
            amqp_tx_defer_reply(channel->tx, key, message);
        } else {
            amqp_reply_send(channel, key, message);
        }
    }
    return addressed;
}

static void submit(amqp_channel *channel, hf_targets targets, const hf_message *message) {
    bool returned = targets.count == 0 && channel->content.mandatory;
    if (channel->tx != NULL) {
        amqp_tx_publish(channel->tx, targets, message);
        if (returned) amqp_tx_defer_return(channel->tx, message);
    } else {
        hf_ticket ticket = hf_publish(amqp_broker_of(channel), targets, message);
        channel->last_ticket = hf_max(channel->last_ticket, ticket);
        if (returned) amqp_return(channel, message);
    }
}

void amqp_publish(amqp_channel *channel, hf_span body) {
    hf_message message = {HF_ENCODING_AMQP, hf_buf_span(&channel->content.envelope), body};
    amqp_envelope envelope = amqp_envelope_open(message.envelope);
    hf_exchange *exchange = amqp_require_exchange(channel, envelope.exchange);
    if (exchange == NULL) return;
    if (hf_exchange_describe(exchange)->internal) {
        amqp_channel_fail(channel, AMQP_ACCESS_REFUSED, "cannot publish to internal %s",
                          amqp_exchange_label(channel, envelope.exchange).text);
        return;
    }
    message_routing route = {{&envelope.routing_key, 1, headers_as_attributes},
                             &amqp_server_of(channel)->scratch,
                             envelope.properties};
    if (!channel->content.plain) message.envelope = expand(channel, &envelope, &route.routing);

    bool replied = envelope.exchange.size == 0 && reply_directly(channel, &route.routing, &message);
    hf_targets targets = hf_route(exchange, &route.routing);
    if (targets.count > 0 || !replied) submit(channel, targets, &message);

    if (channel->confirms.selected) amqp_confirms_add(&channel->confirms, channel->last_ticket);
    if (channel->tx != NULL) amqp_tx_check_size(channel);
}
