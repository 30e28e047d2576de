/* journal.h: the journal's end, in memory. Records fill an open entry; sealed entries wait for the
 * disk; committed ones stay a while for readers that keep up. Call from the loop thread only.
 *
 *   blocks:  [ committed ... | being written | sealed | open entry ] */
#pragma once

#include "store/appender.h"

/* Consecutive entries, at consecutive addresses. */
typedef struct {
    uint8_t *data;
    uint64_t address;
    size_t capacity;
} hf_block;

typedef HF_VEC(hf_sealed_entry) hf_sealed_entries;

/* Where the journal stands after some entry. */
typedef struct {
    uint64_t address, term, index;
} hf_journal_mark;

typedef struct {
    size_t block_size;
    hf_entry_header open;
    uint8_t *next;            /* Where the open entry's next record goes. */
    size_t room;              /* From `next` to the end of its block. */
    hf_sealed_entries sealed; /* Those in the blocks, in order, but for the first few, */
    size_t sealed_skipped;    /* which have left with theirs. */
    HF_VEC(hf_block) blocks;
    size_t blocks_size;
    HF_VEC(uint8_t *) unused; /* Of `block_size`. */
} hf_journal;

void hf_journal_init(hf_journal *journal, size_t block_size, hf_journal_mark end);
void hf_journal_free(hf_journal *journal);

/* Ends the open entry, unless it is empty. */
void hf_journal_seal(hf_journal *journal);
void hf_journal_start_block(hf_journal *journal, size_t size);

/* Sees to it that the next `size` bytes of records go into one entry, and so commit together. */
static inline void hf_journal_reserve(hf_journal *journal, size_t size) {
    if (size > journal->room) hf_journal_start_block(journal, size);
}
/* The address of the next record. */
static inline uint64_t hf_journal_address(const hf_journal *journal) {
    return journal->open.address + HF_ENTRY_HEAD_SIZE + journal->open.payload_size;
}
/* After a reserve, write a record's payload here, then add it. */
static inline uint8_t *hf_journal_payload(const hf_journal *journal) {
    return journal->next + HF_RECORD_HEAD_SIZE;
}
static inline void hf_journal_add(hf_journal *journal, uint8_t type, size_t payload_size) {
    size_t size = HF_RECORD_HEAD_SIZE + payload_size;
    HF_ASSERT(size <= journal->room);
    hf_record_seal(journal->next, type, payload_size);
    journal->open.digest = hf_digest_add(journal->open.digest, journal->next);
    journal->open.payload_size += size;
    journal->next += size;
    journal->room -= size;
}
/* The index of the newest entry that has records. */
static inline uint64_t hf_journal_last_index(const hf_journal *journal) {
    return journal->open.index - (journal->open.payload_size == 0);
}

/* Adds whole records as an entry of their own. The open one must be empty. */
void hf_journal_add_entry(hf_journal *journal, uint64_t term, hf_span records);
/* Drops the entries from `index` on, which are all in memory, and what the open one has. */
void hf_journal_cut(hf_journal *journal, uint64_t index);
/* NULL when it is not sealed, or has left memory. Holds until the journal next changes. */
const hf_sealed_entry *hf_journal_entry(const hf_journal *journal, uint64_t index);

/* The bytes at a committed address, or NULL when they have left memory. */
const uint8_t *hf_journal_find(const hf_journal *journal, uint64_t address);
/* Forgets the oldest blocks below `committed` while more than `keep` bytes would remain. */
void hf_journal_trim(hf_journal *journal, uint64_t committed, size_t keep);
