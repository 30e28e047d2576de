/* base.h: assertions, allocation and byte spans, which every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define HF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HF_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define HF_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define HF_KIB ((size_t)1024)
#define HF_MIB (1024 * HF_KIB)

/* Kept in release builds. For our own bugs, never for a peer's or a disk's bytes. */
#define HF_ASSERT(condition)                                                                       \
    (__builtin_expect(!!(condition), 1) ? (void)0 : hf_panic(__FILE__, __LINE__, #condition))
_Noreturn void hf_panic(const char *file, int line, const char *what);

static inline uint64_t hf_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}
static inline uint64_t hf_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* These abort when memory runs out: all that was confirmed is on disk already. Release with
 * free(). Only hf_alloc zeroes. */
void *hf_alloc(size_t size) __attribute__((returns_nonnull));
void *hf_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
void *hf_alloc_aligned(size_t alignment, size_t size) __attribute__((returns_nonnull));

/* A growable array. Starts zeroed; release with free(vec.items). */
#define HF_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define HF_VEC_PUSH(vec, ...)                                                                      \
    ((vec).items =                                                                                 \
         hf_grow((vec).items, &(vec).capacity, (vec).count + 1, sizeof(__typeof__(*(vec).items))), \
     (vec).items[(vec).count++] = (__VA_ARGS__))

static inline void *hf_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return items;
    *capacity = hf_max(needed, *capacity * 2);
    return hf_realloc(items, *capacity * item_size);
}

/* Borrowed bytes. `data` may be NULL when `size` is 0. */
typedef struct {
    const uint8_t *data;
    size_t size;
} hf_span;

/* For printf: "%.*s", HF_SPAN_ARG(span). */
#define HF_SPAN_ARG(span) (int)(span).size, (span).size > 0 ? (const char *)(span).data : ""

static inline hf_span hf_span_of(const char *text) {
    return (hf_span){(const uint8_t *)text, strlen(text)};
}
static inline bool hf_span_equal(hf_span a, hf_span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}
static inline bool hf_span_is(hf_span span, const char *text) {
    return hf_span_equal(span, hf_span_of(text));
}
static inline bool hf_span_starts_with(hf_span span, const char *text) {
    hf_span prefix = hf_span_of(text);
    return span.size >= prefix.size && hf_span_equal((hf_span){span.data, prefix.size}, prefix);
}
/* Orders as memcmp does, a prefix first. */
int hf_span_compare(hf_span a, hf_span b);

/* A well-mixed function of `value`; applied to a counter, a seeded random sequence. */
static inline uint64_t hf_mix(uint64_t value) {
    value += 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}
