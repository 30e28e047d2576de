#include "amqp/properties.h"

enum {
    CONTENT_TYPE = 1 << 15,
    CONTENT_ENCODING = 1 << 14,
    HEADERS = 1 << 13,
    DELIVERY_MODE = 1 << 12,
    PRIORITY = 1 << 11,
    CORRELATION_ID = 1 << 10,
    REPLY_TO = 1 << 9,
    EXPIRATION = 1 << 8,
    MESSAGE_ID = 1 << 7,
    TIMESTAMP = 1 << 6,
    TYPE = 1 << 5,
    USER_ID = 1 << 4,
    APP_ID = 1 << 3,
    CLUSTER_ID = 1 << 2,
    UNDEFINED = CLUSTER_ID - 1,
};

static bool parse_headers(amqp_properties *properties) {
    hf_reader fields = hf_reader_of(properties->headers);
    for (amqp_field field; amqp_table_next(&fields, &field);) {
        if (!amqp_field_valid(&field)) return false;
        if (properties->cc.tag == 0 && hf_span_is(field.name, "CC")) properties->cc = field;
        if (properties->bcc.tag == 0 && hf_span_is(field.name, "BCC")) properties->bcc = field;
    }
    return !fields.failed;
}

bool amqp_properties_locate(hf_span bytes, amqp_properties *properties) {
    *properties = (amqp_properties){0};
    hf_reader reader = hf_reader_of(bytes);
    uint16_t flags = hf_read_u16(&reader);
    if (flags & CONTENT_TYPE) hf_read_str8(&reader);
    if (flags & CONTENT_ENCODING) hf_read_str8(&reader);
    properties->headers_at = bytes.size - reader.left;
    if (flags & HEADERS) properties->headers = hf_read_str32(&reader);
    if (flags & DELIVERY_MODE) hf_read_u8(&reader);
    if (flags & PRIORITY) properties->priority = hf_read_u8(&reader);
    if (flags & CORRELATION_ID) properties->correlation_id = hf_read_str8(&reader);
    if (flags & REPLY_TO) properties->reply_to = hf_read_str8(&reader);
    if (flags & EXPIRATION) properties->expiration = hf_read_str8(&reader);
    if (flags & MESSAGE_ID) properties->message_id = hf_read_str8(&reader);
    if (flags & TIMESTAMP) properties->timestamp = hf_read_span(&reader, sizeof(uint64_t));
    if (flags & TYPE) hf_read_str8(&reader);
    if (flags & USER_ID) properties->user_id = hf_read_str8(&reader);
    if (flags & APP_ID) hf_read_str8(&reader);
    if (flags & CLUSTER_ID) hf_read_str8(&reader);
    return (flags & UNDEFINED) == 0 && hf_reader_finished(&reader);
}

bool amqp_properties_parse(hf_span bytes, amqp_properties *properties) {
    return amqp_properties_locate(bytes, properties) && parse_headers(properties);
}

/* Copies what precedes a short string, and leaves `unread` after it. */
static void copy_up_to(hf_reader *unread, hf_span value, hf_buf *out) {
    hf_buf_add(out, hf_read_span(unread, (size_t)(value.data - unread->next) - 1));
    hf_read_str8(unread);
}

void amqp_properties_rewrite(hf_span bytes, const amqp_properties *properties,
                             const amqp_changes *changes, hf_buf *out) {
    hf_reader unread = hf_reader_of(bytes);
    unsigned had = hf_read_u16(&unread);
    unsigned gained = changes->headers != NULL ? HEADERS : 0;
    unsigned lost = changes->drops_expiration ? had & EXPIRATION : 0;
    hf_buf_add_u16(out, (uint16_t)((had | gained) & ~lost));
    if (changes->headers != NULL) {
        hf_buf_add(out, hf_read_span(&unread, properties->headers_at - sizeof(uint16_t)));
        if (had & HEADERS) hf_read_str32(&unread);
        hf_buf_add_str32(out, hf_buf_span(changes->headers));
    }
    if (changes->reply_to.size > 0) {
        copy_up_to(&unread, properties->reply_to, out);
        hf_buf_add_str8(out, changes->reply_to);
    }
    if (lost != 0) copy_up_to(&unread, properties->expiration, out);
    hf_buf_add(out, hf_read_rest(&unread));
}
