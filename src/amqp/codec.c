#include "amqp/codec.h"

#include <math.h>

#include "amqp/properties.h"
#include "broker/rules.h"

static amqp_codec *codec_of(hf_codec *base) {
    return HF_CONTAINER(base, amqp_codec, base);
}

static amqp_properties properties_of(const hf_message *message) {
    amqp_properties properties;
    amqp_properties_locate(amqp_envelope_open(message->envelope).properties, &properties);
    return properties;
}

uint64_t amqp_delay_of(const amqp_field *header) {
    uint64_t delay_ms = 0;
    if (header->tag == AMQP_TAG_TEXT) {
        return hf_decimal_parse(header->value, &delay_ms) ? delay_ms : 0;
    }
    uint8_t room[AMQP_SCALAR_SIZE];
    hf_attribute scalar = amqp_field_scalar(header, room);
    double number = hf_number_of(&scalar);
    return number > 0 ? (uint64_t)ceil(fmin(number, (double)INT64_MAX)) : 0;
}

static void view(hf_codec *base, const hf_message *message, hf_view *seen) {
    amqp_envelope envelope = amqp_envelope_open(message->envelope);
    amqp_properties properties;
    amqp_properties_locate(envelope.properties, &properties);
    *seen = (hf_view){.exchange = envelope.exchange,
                      .key = envelope.routing_key,
                      .priority = properties.priority,
                      .message_id = properties.message_id,
                      .deduplication_id = properties.message_id};
    amqp_field delay = {0};
    amqp_field id = {0};
    hf_reader headers = hf_reader_of(properties.headers);
    for (amqp_field header; amqp_table_next(&headers, &header);) {
        if (delay.tag == 0 && hf_span_is(header.name, AMQP_DELAY_HEADER)) delay = header;
        if (id.tag == 0 && hf_span_is(header.name, "x-deduplication-header")) id = header;
    }
    if (delay.tag != 0) seen->delay_ms = hf_min(amqp_delay_of(&delay), HF_DURATION_MAX_MS);
    if (id.value.size > 0) seen->deduplication_id = amqp_field_canonical(&id, &codec_of(base)->id);
}

static hf_span property_named(const amqp_properties *properties, hf_span name) {
    if (hf_span_is(name, "message_id")) return properties->message_id;
    if (hf_span_is(name, "correlation_id")) return properties->correlation_id;
    return hf_span_is(name, "timestamp") ? properties->timestamp : (hf_span){0};
}

static bool field(hf_codec *base, const hf_message *message, hf_field_place place, hf_span name,
                  hf_span *value) {
    amqp_properties properties = properties_of(message);
    if (place == HF_IN_PROPERTIES) {
        *value = property_named(&properties, name);
        return value->data != NULL;
    }
    hf_reader headers = hf_reader_of(properties.headers);
    for (amqp_field header; amqp_table_next(&headers, &header);) {
        if (!hf_span_equal(header.name, name)) continue;
        *value = amqp_field_canonical(&header, &codec_of(base)->field);
        return header.tag != AMQP_TAG_VOID;
    }
    return false;
}

static hf_span all_headers(hf_codec *base, const hf_message *message) {
    hf_buf *attributes = &codec_of(base)->headers;
    amqp_table_to_attributes(properties_of(message).headers, attributes);
    return hf_buf_span(attributes);
}

void amqp_codec_init(amqp_codec *codec) {
    *codec = (amqp_codec){.base = {view, field, all_headers}};
}

void amqp_codec_trim(amqp_codec *codec) {
    hf_buf_free(&codec->id);
    hf_buf_free(&codec->field);
    hf_buf_free(&codec->headers);
}
