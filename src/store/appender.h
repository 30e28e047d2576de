/* appender.h: the journal's blocking half: writes entries, rolls segments, syncs. It belongs to the
 * journal's worker while a write runs, and to the loop thread otherwise. */
#pragma once

#include "store/segment.h"

/* An entry in memory: aligned, padded, with room for its header. */
typedef struct {
    hf_entry_header header;
    uint8_t *data;
} hf_sealed_entry;

static inline hf_span hf_entry_records(const hf_sealed_entry *entry) {
    return (hf_span){entry->data + HF_ENTRY_HEAD_SIZE, entry->header.payload_size};
}

typedef struct {
    uint64_t number, base, size;
} hf_new_segment;

typedef struct {
    uint64_t number; /* 0 for none. */
    bool recycled;   /* Its blocks have been written before. */
} hf_spare;

typedef struct {
    hf_disk *disk;
    size_t segment_size;
    uint64_t seed;
    uint64_t synced;          /* The address up to which all is durable. */
    hf_segment_header header; /* Of the last segment. */
    hf_spare spare;           /* To use next. */
    bool was_cut;             /* The last segment has entries from `synced` on that are void. */

    /* For the loop thread to take after each write. */
    HF_VEC(hf_new_segment) created;
    hf_disk_space space; /* Measured when `total` is not 0. */
    uint64_t sync_count;

    hf_file segment; /* Closed at first: each run starts a new one, and so never fixes a tail. */
    uint64_t segment_end; /* The address at which it is full. */
    uint64_t written_end; /* Up to this address, its blocks have been written before. */
    hf_file hint;
} hf_appender;

/* Moves `synced` past the entries. After HF_ERR_FULL it may have passed some, and the rest can be
 * tried again. Any other failure is final. */
bool hf_appender_write(hf_appender *appender, hf_sealed_entry *entries, size_t count,
                       hf_error *error);
/* Puts `synced` into the hint, as each write does. It does not sync it, which would double the cost
 * of a confirm. A full disk only makes it lag. */
bool hf_appender_write_hint(hf_appender *appender, hf_error *error);
void hf_appender_close(hf_appender *appender);
