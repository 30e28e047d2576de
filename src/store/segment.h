/* segment.h: the journal's files. A header block, then entries, each padded to whole blocks so
 * that no write ever touches synced bytes.
 *
 * An address counts the journal's padded bytes from its beginning, across segments. It depends on
 * the entries alone, so it is equal on every replica. */
#pragma once

#include "store/record.h"

#define HF_ENTRY_HEAD_SIZE ((size_t)64)

typedef struct {
    uint64_t number;
    uint64_t generation; /* Random, so that the old entries of a recycled file never validate. */
    uint64_t base;       /* The address of its first entry. */
} hf_segment_header;

typedef struct {
    uint64_t address, term, index;
    uint64_t synced;    /* All below this address was durable when the entry was written. */
    uint64_t digest;    /* Of its records' checksums, in order. */
    uint64_t committed; /* All below this address was known to be committed by then. */
    size_t payload_size;
} hf_entry_header;

static inline uint64_t hf_segment_position(uint64_t base, uint64_t address) {
    return HF_DISK_BLOCK + address - base;
}
static inline size_t hf_entry_size(const hf_entry_header *entry) {
    return hf_block_ceil(HF_ENTRY_HEAD_SIZE + entry->payload_size);
}
static inline uint64_t hf_digest_add(uint64_t digest, const uint8_t *record) {
    return (digest ^ digest >> 29) * 0x9e3779b97f4a7c15U + hf_load_u32(record);
}

/* Fills one whole block. */
void hf_segment_header_encode(uint8_t *block, const hf_segment_header *header);
void hf_entry_header_encode(uint8_t *at, uint64_t generation, const hf_entry_header *entry);

typedef struct {
    hf_scanner scanner;
    hf_segment_header header;
} hf_segment;

/* Close the scanner afterwards, also on failure. */
bool hf_segment_open(hf_segment *segment, hf_disk *disk, uint64_t number, hf_error *error);

/* Both give HF_ERR_DAMAGED when no whole entry is at `address`, which is also how the journal ends.
 * The second checks every record, and lends them until the next call. */
bool hf_segment_read_header(hf_segment *segment, uint64_t address, hf_entry_header *entry,
                            hf_error *error);
bool hf_segment_read_entry(hf_segment *segment, uint64_t address, hf_entry_header *entry,
                           hf_span *records, hf_error *error);

/* Looks at each block from `address` on: `*found` when any starts an entry, and `*synced` rises to
 * the most that those entries know to be durable. */
bool hf_segment_look_ahead(hf_segment *segment, uint64_t address, bool *found, uint64_t *synced,
                           hf_error *error);

/* For a bad segment header: infers it from the first entry that implies `base_min` or more. */
bool hf_segment_infer_header(hf_segment *segment, uint64_t base_min);
/* For a bad entry header: true when enough is left to tell it from a recycled file's old one. */
bool hf_segment_header_remains(hf_segment *segment, uint64_t address);

/* The `synced` file: an address below which the journal is known to be durable. It is a hint that
 * may lag or be missing. It tells damage to the last entries from a torn write. */
enum {
    HF_SYNCED_SIZE = 12
};
void hf_synced_encode(uint8_t *at, uint64_t address);
/* Gives 0 for one that is missing or torn. Only a failure touches `error`. */
bool hf_synced_read(hf_disk *disk, uint64_t *address, hf_error *error);
