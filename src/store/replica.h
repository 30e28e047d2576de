/* replica.h: the journal as one copy of a replicated log. Such a store writes only the entries that
 * consensus has accepted, and applies one only once it is both committed and on its own disk. Call
 * from the loop thread only. */
#pragma once

#include "store/journal.h"
#include "store/store.h"

typedef struct hf_replication hf_replication;
struct hf_replication {
    /* A write is about to start: the moment for hf_store_accept. */
    void (*offer)(hf_replication *replication);
};

/* For a store that was recovered as replicated, or one that has applied all that it has. Borrows
 * `replication`. */
void hf_store_replicate(hf_store *store, hf_replication *replication);

typedef struct {
    hf_journal_mark applied, synced;
    uint64_t accepted_index;
    bool writing;
} hf_journal_ends;

hf_journal_ends hf_store_ends(const hf_store *store);
/* The first entry that can still be read. The term of the one before it is known too. */
uint64_t hf_store_oldest_index(const hf_store *store);
/* 0 when it is not accepted, or forgotten. */
uint64_t hf_store_term_of(const hf_store *store, uint64_t index);

typedef struct {
    uint64_t address, term;
    hf_span records;
} hf_entry_view;

/* For an accepted entry. False when it has left memory, which only an applied one does. */
bool hf_store_recent_entry(const hf_store *store, uint64_t index, hf_entry_view *entry);

/* ---- On the leader ---- */

/* For the entries to come. None may be unaccepted. */
void hf_store_set_term(hf_store *store, uint64_t term);
/* Puts a record in an entry of its own, and returns its index. */
uint64_t hf_store_add_entry(hf_store *store, uint8_t type, hf_span payload);
/* Bytes that hf_store_accept has yet to take. */
uint64_t hf_store_unaccepted_size(const hf_store *store);
/* Takes the next entry into the log, ending the open one if need be. False when there is none. */
bool hf_store_accept(hf_store *store, hf_entry_view *entry);
/* For a leader that has been deposed: drops the other entries, and the offsets it gave out. */
void hf_store_forget_unaccepted(hf_store *store);

/* ---- On a follower ---- */

/* Accepts whole records as the entry `index`, in place of any from there on. It must be unapplied,
 * and while a write runs it must replace none. */
void hf_store_receive(hf_store *store, uint64_t index, uint64_t term, hf_span records);
/* Entries that start below this address are welcome. */
uint64_t hf_store_window_end(const hf_store *store);

/* ---- On both ---- */

/* Applies what it can at once, and the rest as it is synced. A lower index than before is ignored.
 */
void hf_store_commit(hf_store *store, uint64_t index);
/* Keeps the journal readable from this address on, within the store's `tail_size`. */
void hf_store_retain(hf_store *store, uint64_t address);
/* Whether this node's own disk is short, and whether to act as if it were, for another's sake. */
bool hf_store_own_disk_short(const hf_store *store);
void hf_store_set_peer_disk_short(hf_store *store, bool is_short);

/* Reads entries that have left memory. Embedded in its owner, zeroed. */
typedef struct {
    hf_buf entries; /* (address u64 | term u64 | records str32)* */
    size_t next_at;
    hf_journal_mark passed; /* After the entry before the one at `next_at`. */
    bool failed;
    struct hf_tail_job *job;
} hf_tail_reader;

/* Lends an accepted entry from the oldest on, until the next call. After HF_READ_PENDING, ask again
 * on a later turn. */
hf_read_result hf_store_read_entry(hf_store *store, hf_tail_reader *reader, uint64_t index,
                                   hf_entry_view *entry);
/* Also cancels it. It can be used again. */
void hf_tail_reader_free(hf_tail_reader *reader);

/* A new checkpoint whose files stay on the disk. Embedded in its owner, zeroed. */
typedef struct {
    hf_buf image; /* The checkpoint file; empty until it is durable. */
    hf_link link;
    hf_read_pin pin;
} hf_export;

void hf_store_export(hf_store *store, hf_export *export);
/* Also cancels it. It can be used again. */
void hf_export_free(hf_export *export);
