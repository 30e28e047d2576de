#include "sim/codec.h"

void sim_envelope_write(const sim_envelope *envelope, hf_buf *out) {
    out->size = 0;
    hf_buf_add_u64(out, envelope->number);
    hf_buf_add_str8(out, envelope->exchange);
    hf_buf_add_str8(out, envelope->key);
    hf_buf_add_u8(out, envelope->priority);
    hf_buf_add_u64(out, envelope->delay_ms);
    hf_buf_add_str8(out, envelope->id);
    hf_buf_add_str32(out, envelope->headers);
}

sim_envelope sim_envelope_read(hf_span bytes) {
    hf_reader reader = hf_reader_of(bytes);
    sim_envelope envelope = {.number = hf_read_u64(&reader)};
    envelope.exchange = hf_read_str8(&reader);
    envelope.key = hf_read_str8(&reader);
    envelope.priority = hf_read_u8(&reader);
    envelope.delay_ms = hf_read_u64(&reader);
    envelope.id = hf_read_str8(&reader);
    envelope.headers = hf_read_str32(&reader);
    return envelope;
}

static void view_of(hf_codec *codec, const hf_message *message, hf_view *view) {
    (void)codec;
    sim_envelope envelope = sim_envelope_read(message->envelope);
    *view = (hf_view){.exchange = envelope.exchange,
                      .key = envelope.key,
                      .priority = envelope.priority,
                      .delay_ms = envelope.delay_ms,
                      .message_id = envelope.id,
                      .deduplication_id = envelope.id};
}

static hf_span headers_of(hf_codec *codec, const hf_message *message) {
    (void)codec;
    return sim_envelope_read(message->envelope).headers;
}

static bool field_of(hf_codec *codec, const hf_message *message, hf_field_place place, hf_span name,
                     hf_span *value) {
    if (place == HF_IN_PROPERTIES) {
        *value = sim_envelope_read(message->envelope).id;
        return hf_span_is(name, "message_id") && value->size > 0;
    }
    hf_reader headers = hf_reader_of(headers_of(codec, message));
    for (hf_attribute header; hf_attributes_next(&headers, &header);) {
        *value = header.value;
        if (hf_span_equal(header.name, name)) return true;
    }
    return false;
}

hf_codec sim_codec(void) {
    return (hf_codec){.view = view_of, .field = field_of, .headers = headers_of};
}
