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

bool amqp_properties_parse(hf_span bytes, amqp_properties *properties) {
    *properties = (amqp_properties){0};
    hf_reader reader = hf_reader_of(bytes);
    uint16_t flags = hf_read_u16(&reader);
    if (flags & CONTENT_TYPE) hf_read_str8(&reader);
    if (flags & CONTENT_ENCODING) hf_read_str8(&reader);
    if (flags & HEADERS) properties->headers = hf_read_str32(&reader);
    if (flags & DELIVERY_MODE) hf_read_u8(&reader);
    if (flags & PRIORITY) hf_read_u8(&reader);
    if (flags & CORRELATION_ID) hf_read_str8(&reader);
    if (flags & REPLY_TO) properties->reply_to = hf_read_str8(&reader);
    if (flags & EXPIRATION) properties->expiration = hf_read_str8(&reader);
    if (flags & MESSAGE_ID) hf_read_str8(&reader);
    if (flags & TIMESTAMP) hf_read_u64(&reader);
    if (flags & TYPE) hf_read_str8(&reader);
    if (flags & USER_ID) properties->user_id = hf_read_str8(&reader);
    if (flags & APP_ID) hf_read_str8(&reader);
    if (flags & CLUSTER_ID) hf_read_str8(&reader);
    return (flags & UNDEFINED) == 0 && hf_reader_finished(&reader) && parse_headers(properties);
}

/* Copies what precedes `value` and its length, and leaves `unread` after it. */
static void copy_up_to(hf_reader *unread, hf_span value, size_t length_size, hf_buf *out) {
    hf_buf_add(out, hf_read_span(unread, (size_t)(value.data - unread->next) - length_size));
    hf_read_span(unread, length_size + value.size);
}

void amqp_properties_rewrite(hf_span bytes, const amqp_properties *properties, hf_span reply_to,
                             hf_buf *out) {
    hf_reader unread = hf_reader_of(bytes);
    if (properties->bcc.tag != 0) {
        copy_up_to(&unread, properties->headers, sizeof(uint32_t), out);
        size_t table = amqp_table_start(out);
        hf_reader fields = hf_reader_of(properties->headers);
        for (amqp_field field; amqp_table_next(&fields, &field);) {
            if (!hf_span_is(field.name, "BCC")) amqp_table_add(out, &field);
        }
        amqp_table_finish(out, table);
    }
    if (reply_to.size > 0) {
        copy_up_to(&unread, properties->reply_to, sizeof(uint8_t), out);
        hf_buf_add_str8(out, reply_to);
    }
    hf_buf_add(out, hf_read_rest(&unread));
}
