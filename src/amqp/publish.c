#include "amqp/publish.h"

#include "amqp/consumer.h"
#include "amqp/errors.h"
#include "amqp/names.h"
#include "amqp/properties.h"
#include "amqp/reply_to.h"
#include "amqp/tx.h"

static void add_keys(amqp_scratch *scratch, const amqp_field *header) {
    hf_reader items = hf_reader_of(header->value);
    for (amqp_field item; amqp_array_next(&items, &item);) {
        if (item.tag == AMQP_TAG_TEXT && item.value.size <= AMQP_NAME_MAX) {
            HF_VEC_PUSH(scratch->keys, item.value);
        }
    }
}

static const hf_buf *without_bcc(amqp_scratch *scratch, hf_span headers) {
    scratch->headers.size = 0;
    hf_reader fields = hf_reader_of(headers);
    for (amqp_field field; amqp_table_next(&fields, &field);) {
        if (!hf_span_is(field.name, "BCC")) amqp_table_add(&scratch->headers, &field);
    }
    return &scratch->headers;
}

/* Adds the keys in CC and BCC, and makes the envelope what consumers may see. */
static void expand(const amqp_channel *channel, const amqp_envelope *envelope,
                   hf_publication *publication) {
    amqp_scratch *scratch = &amqp_server_of(channel)->scratch;
    amqp_properties properties;
    amqp_properties_parse(envelope->properties, &properties);

    scratch->keys.count = 0;
    HF_VEC_PUSH(scratch->keys, envelope->routing_key);
    add_keys(scratch, &properties.cc);
    size_t shown_count = scratch->keys.count;
    add_keys(scratch, &properties.bcc);
    publication->keys = scratch->keys.items;
    publication->key_count = scratch->keys.count;
    publication->hidden_key_count = scratch->keys.count - shown_count;

    amqp_changes changes = {0};
    if (properties.bcc.tag != 0) changes.headers = without_bcc(scratch, properties.headers);
    if (amqp_is_reply_queue(properties.reply_to)) changes.reply_to = amqp_reply_address(channel);
    scratch->envelope.size = 0;
    hf_buf_add(&scratch->envelope, envelope->route);
    amqp_properties_rewrite(envelope->properties, &properties, &changes, &scratch->envelope);
    publication->message.envelope = hf_buf_span(&scratch->envelope);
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

static bool is_repeated(const hf_publication *publication, size_t index) {
    for (size_t i = index; i-- > 0;) {
        if (hf_span_equal(publication->keys[i], publication->keys[index])) return true;
    }
    return false;
}

static bool names_requester(const hf_publication *publication) {
    for (size_t i = 0; i < publication->key_count; i++) {
        if (amqp_is_reply_address(publication->keys[i])) return true;
    }
    return false;
}

static void reply_directly(amqp_channel *channel, const hf_publication *publication) {
    for (size_t i = 0; i < publication->key_count; i++) {
        hf_span key = publication->keys[i];
        if (!amqp_is_reply_address(key) || is_repeated(publication, i)) continue;
        if (channel->tx != NULL) {
            amqp_tx_defer_reply(channel->tx, key, &publication->message);
        } else {
            amqp_reply_send(channel, key, &publication->message);
        }
    }
}

/* As hf_publish. */
static hf_status submit(amqp_channel *channel, hf_targets targets,
                        const hf_publication *publication) {
    bool returned = targets.count == 0 && channel->content.mandatory;
    if (channel->tx != NULL) {
        amqp_tx_publish(channel->tx, targets, publication);
        if (returned) amqp_tx_defer_return(channel->tx, &publication->message);
        return HF_DONE;
    }
    hf_ticket ticket = 0;
    hf_status status =
        hf_publish(amqp_broker_of(channel), targets, publication, &channel->waiter, &ticket);
    if (status == HF_AGAIN) return status;
    channel->last_ticket = hf_max(channel->last_ticket, ticket);
    if (returned) amqp_return(channel, &publication->message);
    return status;
}

static bool asks_too_long_a_delay(hf_span bytes) {
    amqp_properties properties;
    amqp_field delay;
    amqp_properties_locate(bytes, &properties);
    return amqp_table_find(properties.headers, AMQP_DELAY_HEADER, &delay) &&
           amqp_delay_of(&delay) > HF_DURATION_MAX_MS;
}

static bool check_exchange(amqp_channel *channel, const hf_exchange_spec *spec,
                           const amqp_envelope *envelope) {
    if (spec->internal) {
        amqp_channel_fail(channel, AMQP_ACCESS_REFUSED, "cannot publish to internal %s",
                          amqp_exchange_label(channel, spec->name).text);
    } else if (spec->delayed && asks_too_long_a_delay(envelope->properties)) {
        amqp_channel_fail(channel, AMQP_PRECONDITION_FAILED,
                          "invalid header '" AMQP_DELAY_HEADER "': longer than 1000 years");
    } else {
        return true;
    }
    return false;
}

bool amqp_publish(amqp_channel *channel, hf_span body) {
    const amqp_content *content = &channel->content;
    hf_span bytes = hf_buf_span(&content->envelope);
    amqp_envelope envelope = amqp_envelope_open(bytes);
    hf_exchange *exchange = amqp_require_exchange(channel, envelope.exchange);
    if (exchange == NULL || !check_exchange(channel, hf_exchange_describe(exchange), &envelope)) {
        return true;
    }
    hf_publication publication = {
        .message = {.encoding = HF_ENCODING_AMQP, .envelope = bytes, .body = body},
        .keys = &envelope.routing_key,
        .key_count = 1,
        .ttl_ms = content->ttl_ms,
    };
    if (!content->plain) expand(channel, &envelope, &publication);

    bool is_reply = envelope.exchange.size == 0 && names_requester(&publication);
    hf_targets targets = hf_route(exchange, &publication);
    hf_status status =
        targets.count > 0 || !is_reply ? submit(channel, targets, &publication) : HF_DONE;
    if (status == HF_AGAIN) return false;
    if (is_reply) reply_directly(channel, &publication);

    if (channel->confirms.selected) {
        amqp_confirms_add(&channel->confirms, channel->last_ticket, status == HF_FULL);
    }
    if (channel->tx != NULL) amqp_tx_check_size(channel);
    return true;
}
