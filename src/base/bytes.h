/* bytes.h: big-endian integers, as on every wire and in every file, and a checked reader. */
#pragma once

#include <endian.h>

#include "base/base.h"

static inline uint16_t hf_load_u16(const uint8_t *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return be16toh(value);
}
static inline uint32_t hf_load_u32(const uint8_t *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}
static inline uint64_t hf_load_u64(const uint8_t *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return be64toh(value);
}

/* Each hf_put writes into room the caller has, and returns the position after what it wrote. */
static inline uint8_t *hf_put_bytes(uint8_t *at, const void *data, size_t size) {
    if (size > 0) memcpy(at, data, size);
    return at + size;
}
static inline uint8_t *hf_put_span(uint8_t *at, hf_span span) {
    return hf_put_bytes(at, span.data, span.size);
}
static inline uint8_t *hf_put_u8(uint8_t *at, uint8_t value) {
    *at = value;
    return at + 1;
}
static inline uint8_t *hf_put_u16(uint8_t *at, uint16_t value) {
    value = htobe16(value);
    return hf_put_bytes(at, &value, sizeof value);
}
static inline uint8_t *hf_put_u32(uint8_t *at, uint32_t value) {
    value = htobe32(value);
    return hf_put_bytes(at, &value, sizeof value);
}
static inline uint8_t *hf_put_u64(uint8_t *at, uint64_t value) {
    value = htobe64(value);
    return hf_put_bytes(at, &value, sizeof value);
}

/* The first short read sets `failed` for good and later reads give zeros, so a decoder reads
 * straight down and checks once, before any use. */
typedef struct {
    const uint8_t *next;
    size_t left;
    bool failed;
} hf_reader;

static inline hf_reader hf_reader_of(hf_span span) {
    return (hf_reader){span.data, span.size, false};
}
static inline hf_span hf_read_span(hf_reader *reader, size_t size) {
    if (size > reader->left) *reader = (hf_reader){.failed = true};
    if (reader->failed || size == 0) return (hf_span){reader->next, 0};
    hf_span span = {reader->next, size};
    reader->next += size;
    reader->left -= size;
    return span;
}
static inline hf_span hf_read_rest(hf_reader *reader) {
    return hf_read_span(reader, reader->left);
}
static inline uint8_t hf_read_u8(hf_reader *reader) {
    hf_span span = hf_read_span(reader, 1);
    return span.size == 0 ? 0 : span.data[0];
}
static inline uint16_t hf_read_u16(hf_reader *reader) {
    hf_span span = hf_read_span(reader, 2);
    return span.size == 0 ? 0 : hf_load_u16(span.data);
}
static inline uint32_t hf_read_u32(hf_reader *reader) {
    hf_span span = hf_read_span(reader, 4);
    return span.size == 0 ? 0 : hf_load_u32(span.data);
}
static inline uint64_t hf_read_u64(hf_reader *reader) {
    hf_span span = hf_read_span(reader, 8);
    return span.size == 0 ? 0 : hf_load_u64(span.data);
}
/* Bytes after their 8-bit or 32-bit length. */
static inline hf_span hf_read_str8(hf_reader *reader) {
    return hf_read_span(reader, hf_read_u8(reader));
}
static inline hf_span hf_read_str32(hf_reader *reader) {
    return hf_read_span(reader, hf_read_u32(reader));
}
/* True when all was read and nothing was short. */
static inline bool hf_reader_finished(const hf_reader *reader) {
    return !reader->failed && reader->left == 0;
}
