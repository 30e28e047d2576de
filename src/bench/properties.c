#include "bench/properties.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    HAS_HEADERS = 0x2000,
    HAS_DELIVERY_MODE = 0x1000,
    HAS_PRIORITY = 0x0800,
    HAS_EXPIRATION = 0x0100,
    HAS_MESSAGE_ID = 0x0080,
    PERSISTENT = 2,
    KEY_DIGITS = 8,
    ID_DIGITS = 16,
};

/* Returns where it starts. */
static size_t add_blank(hf_buf *out, size_t size) {
    memset(hf_buf_extend(out, size), 0, size);
    return out->size - size;
}

static void add_headers(bench_properties *properties, const bench_options *options) {
    hf_buf *out = &properties->bytes;
    size_t size_at = add_blank(out, 4);
    if (options->keys > 0) {
        hf_buf_add_str8(out, hf_span_of("key"));
        hf_buf_add_u8(out, 'S');
        hf_buf_add_u32(out, KEY_DIGITS);
        properties->key_at = add_blank(out, KEY_DIGITS);
    }
    if (options->via == BENCH_VIA_DELAY) {
        hf_buf_add_str8(out, hf_span_of("x-delay"));
        hf_buf_add_u8(out, 'l');
        properties->delay_at = add_blank(out, 8);
    }
    hf_put_u32(out->data + size_at, (uint32_t)(out->size - size_at - 4));
}

void bench_properties_build(bench_properties *properties, const bench_options *options) {
    hf_buf *out = &properties->bytes;
    uint16_t flags = HAS_DELIVERY_MODE;
    add_blank(out, sizeof flags);
    if (options->keys > 0 || options->via == BENCH_VIA_DELAY) {
        flags |= HAS_HEADERS;
        add_headers(properties, options);
    }
    hf_buf_add_u8(out, PERSISTENT);
    if (options->priorities > 1) {
        flags |= HAS_PRIORITY;
        properties->priority_at = add_blank(out, 1);
    }
    if (options->expiration_ms > 0) {
        flags |= HAS_EXPIRATION;
        char text[24];
        (void)snprintf(text, sizeof text, "%" PRIu64, options->expiration_ms);
        hf_buf_add_str8(out, hf_span_of(text));
    }
    if (options->ids) {
        flags |= HAS_MESSAGE_ID;
        hf_buf_add_u8(out, ID_DIGITS);
        properties->id_at = add_blank(out, ID_DIGITS);
    }
    hf_put_u16(out->data, flags);
}

static void put_hex(uint8_t *at, size_t digits, uint64_t value) {
    for (; digits > 0; value >>= 4) at[--digits] = (uint8_t) "0123456789abcdef"[value & 15];
}

void bench_properties_fill(const bench_properties *properties, const bench_options *options,
                           const bench_stamp *stamp, uint8_t *copy) {
    if (properties->key_at > 0) {
        put_hex(copy + properties->key_at, KEY_DIGITS, bench_key(options, stamp));
    }
    if (properties->delay_at > 0) {
        hf_put_u64(copy + properties->delay_at, bench_delay_ms(options, stamp));
    }
    if (properties->priority_at > 0) {
        copy[properties->priority_at] = (uint8_t)bench_grade(options, stamp);
    }
    if (properties->id_at > 0) put_hex(copy + properties->id_at, ID_DIGITS, bench_identity(stamp));
}
