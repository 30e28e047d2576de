/* properties.h: the properties of a basic message, and the envelope they are stored in.
 *
 *   properties:  flags u16 | the value of each property whose flag is set, highest flag first
 *   envelope:    exchange str8 | routing key str8 | properties */
#pragma once

#include "amqp/table.h"

/* What the broker acts on. A span's `data` is NULL, and a field's tag 0, when it is absent. */
typedef struct {
    hf_span headers, correlation_id, reply_to, expiration, message_id, timestamp, user_id;
    size_t headers_at; /* Where their length is, or would be. */
    uint8_t priority;
    amqp_field cc, bcc;
} amqp_properties;

/* Checks all of `bytes`, the headers included, without allocating. */
bool amqp_properties_parse(hf_span bytes, amqp_properties *properties);
/* The same without a look inside the headers, so it leaves `cc` and `bcc` absent. */
bool amqp_properties_locate(hf_span bytes, amqp_properties *properties);

typedef struct {
    const hf_buf *headers; /* Unless NULL, the fields that replace theirs. */
    hf_span reply_to;      /* Unless empty, replaces the one that they have. */
    bool drops_expiration;
} amqp_changes;

/* Adds the `bytes` that gave `properties` to `out`, changed. */
void amqp_properties_rewrite(hf_span bytes, const amqp_properties *properties,
                             const amqp_changes *changes, hf_buf *out);

typedef struct {
    hf_span exchange, routing_key;
    hf_span route; /* The two above with their lengths, as every method with content has them. */
    hf_span properties;
} amqp_envelope;

static inline amqp_envelope amqp_envelope_open(hf_span bytes) {
    hf_reader reader = hf_reader_of(bytes);
    amqp_envelope envelope;
    envelope.exchange = hf_read_str8(&reader);
    envelope.routing_key = hf_read_str8(&reader);
    envelope.route = (hf_span){bytes.data, bytes.size - reader.left};
    envelope.properties = hf_read_rest(&reader);
    return envelope;
}
