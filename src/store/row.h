/* row.h: the rows of the store's tables. A row is sorted by three words, and is never deleted: it
 * is dropped, by a checkpoint or a merge, once what it speaks of is gone.
 *
 *   table     key                         dropped when
 *   OFFSETS   log, offset, handle         the offset is not live; the rest of a location follows
 *   TIMERS    when and why, log, offset   the offset is not live
 *   LABELS    label, log, offset          the offset is not live
 *   IDS       two words of hash, expiry   the expiry has passed */
#pragma once

#include "store/record.h"

typedef enum {
    HF_TABLE_OFFSETS,
    HF_TABLE_TIMERS,
    HF_TABLE_LABELS,
    HF_TABLE_IDS,
    HF_TABLE_COUNT,
} hf_table;

typedef struct {
    uint64_t first, second, third;
} hf_key;

typedef HF_VEC(hf_key) hf_keys;

#define HF_KEY_SIZE ((size_t)24)
#define HF_KEY_MAX ((hf_key){UINT64_MAX, UINT64_MAX, UINT64_MAX})

static inline int hf_key_compare(hf_key a, hf_key b) {
    if (a.first != b.first) return a.first < b.first ? -1 : 1;
    if (a.second != b.second) return a.second < b.second ? -1 : 1;
    return (a.third > b.third) - (a.third < b.third);
}
static inline hf_key hf_read_key(hf_reader *reader) {
    hf_key key = {.first = hf_read_u64(reader)};
    key.second = hf_read_u64(reader);
    key.third = hf_read_u64(reader);
    return key;
}
static inline uint8_t *hf_put_key(uint8_t *at, hf_key key) {
    return hf_put_u64(hf_put_u64(hf_put_u64(at, key.first), key.second), key.third);
}

/* Where a message is, and what can be known of it without reading it. */
typedef struct {
    uint64_t handle;
    uint32_t size; /* Of the MESSAGE record. */
    uint32_t body_size;
    uint64_t time_ms;   /* Never goes down within a log. */
    uint64_t label;     /* The state machine's own. */
    uint64_t bytes_end; /* The sizes of the log's bodies up to and including this one. */
} hf_location;

static inline hf_location hf_location_of(const hf_stored *stored, uint64_t label,
                                         uint64_t bytes_end) {
    return (hf_location){stored->handle,
                         (uint32_t)stored->message_size,
                         (uint32_t)stored->message.body.size,
                         stored->time_ms,
                         label,
                         bytes_end};
}

/* A row of HF_TABLE_OFFSETS. */
typedef struct {
    hf_position key;
    hf_location at;
} hf_row;

typedef HF_VEC(hf_row) hf_rows;

#define HF_ROW_SIZE ((size_t)56)

static inline size_t hf_row_size(hf_table table) {
    return table == HF_TABLE_OFFSETS ? HF_ROW_SIZE : HF_KEY_SIZE;
}
static inline void hf_row_encode(uint8_t *at, const hf_row *row) {
    at = hf_put_u64(hf_put_position(at, row->key), row->at.handle);
    at = hf_put_u32(hf_put_u32(at, row->at.size), row->at.body_size);
    hf_put_u64(hf_put_u64(hf_put_u64(at, row->at.time_ms), row->at.label), row->at.bytes_end);
}
static inline hf_row hf_row_decode(const uint8_t *at) {
    return (hf_row){{hf_load_u64(at), hf_load_u64(at + 8)},
                    {hf_load_u64(at + 16), hf_load_u32(at + 24), hf_load_u32(at + 28),
                     hf_load_u64(at + 32), hf_load_u64(at + 40), hf_load_u64(at + 48)}};
}

/* The place that a row of any table but HF_TABLE_IDS speaks of. */
static inline hf_position hf_key_position(hf_table table, hf_key key) {
    return table == HF_TABLE_OFFSETS ? (hf_position){key.first, key.second}
                                     : (hf_position){key.second, key.third};
}
