/* buf.h: a growable byte buffer. Starts zeroed. */
#pragma once

#include "base/bytes.h"

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} hf_buf;

/* Releases the memory and leaves an empty, usable buffer. */
void hf_buf_free(hf_buf *buf);
/* Removes the first `size` bytes. */
void hf_buf_consume(hf_buf *buf, size_t size);
void hf_buf_printf(hf_buf *buf, const char *format, ...) HF_PRINTF(2);

/* Makes room for `size` more bytes and returns it, without counting it as filled. */
static inline uint8_t *hf_buf_reserve(hf_buf *buf, size_t size) {
    if (buf->data == NULL || size > buf->capacity - buf->size) {
        buf->capacity = hf_max(hf_max(buf->size + size, buf->capacity * 2), 64);
        buf->data = hf_realloc(buf->data, buf->capacity);
    }
    return buf->data + buf->size;
}
/* Adds `size` bytes for the caller to fill. */
static inline uint8_t *hf_buf_extend(hf_buf *buf, size_t size) {
    uint8_t *at = hf_buf_reserve(buf, size);
    buf->size += size;
    return at;
}
static inline hf_span hf_buf_span(const hf_buf *buf) {
    return (hf_span){buf->data, buf->size};
}
static inline void hf_buf_add(hf_buf *buf, hf_span span) {
    hf_put_span(hf_buf_extend(buf, span.size), span);
}
static inline void hf_buf_add_u8(hf_buf *buf, uint8_t value) {
    hf_put_u8(hf_buf_extend(buf, 1), value);
}
static inline void hf_buf_add_u16(hf_buf *buf, uint16_t value) {
    hf_put_u16(hf_buf_extend(buf, 2), value);
}
static inline void hf_buf_add_u32(hf_buf *buf, uint32_t value) {
    hf_put_u32(hf_buf_extend(buf, 4), value);
}
static inline void hf_buf_add_u64(hf_buf *buf, uint64_t value) {
    hf_put_u64(hf_buf_extend(buf, 8), value);
}
static inline void hf_buf_add_str8(hf_buf *buf, hf_span span) {
    HF_ASSERT(span.size <= UINT8_MAX);
    hf_buf_add_u8(buf, (uint8_t)span.size);
    hf_buf_add(buf, span);
}
static inline void hf_buf_add_str32(hf_buf *buf, hf_span span) {
    HF_ASSERT(span.size <= UINT32_MAX);
    hf_buf_add_u32(buf, (uint32_t)span.size);
    hf_buf_add(buf, span);
}

/* Writes `text` with each control character as \xNN, cut to fit `out` with its terminator. */
#define HF_ESCAPED_SIZE(size) (4 * (size) + 1)
void hf_escape(hf_span text, char *out, size_t out_size);
